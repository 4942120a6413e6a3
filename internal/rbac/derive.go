package rbac

import (
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/jsonnet-controller/jsonnet-controller/internal/cluster"
	"github.com/jsonnet-controller/jsonnet-controller/internal/crd"
	"github.com/jsonnet-controller/jsonnet-controller/internal/kinds"
	"github.com/jsonnet-controller/jsonnet-controller/internal/offline"
	"github.com/jsonnet-controller/jsonnet-controller/internal/project"
	"github.com/jsonnet-controller/jsonnet-controller/internal/source"
)

// Options are the manager's flags that change what it asks for.
type Options struct {
	// Watches is the file's path, for messages.
	Watches     string
	Namespaces  []string
	InstallCRDs bool
}

// Derive returns what the manager needs for a project.
func Derive(ctx context.Context, p *offline.Project, options Options) (*Policy, error) {
	policy := &Policy{verbs: map[target]sets.Set[string]{}}
	for _, definition := range p.CRDs {
		// A server-side apply names its object even when it creates it, so this can be limited by name.
		if t := on(cluster.CRDs()); options.InstallCRDs {
			t.name = crd.NameOf(definition)
			policy.allow([]string{everywhere}, t, "get", "create", "patch")
		}
	}
	rendered, err := renderFixtures(ctx, p, policy)
	if err != nil {
		return nil, err
	}
	known := p.Kinds()
	for _, w := range p.Watches {
		d := &deriver{Policy: policy, watch: w, place: fmt.Sprintf("%s:%d", options.Watches, w.Line), kinds: known, samples: rendered[w.ID()]}
		err = errors.Join(err, d.derive(options))
	}
	return policy, err
}

// deriver adds one watch's needs.
type deriver struct {
	*Policy
	watch   project.Watch
	place   string
	kinds   *offline.Kinds
	samples []sample
	// home has the namespaces of the parents, which is where children and look-ups go by default.
	home []string
}

func (d *deriver) derive(options Options) error {
	parent, err := d.resolve(d.watch.Resource)
	if err != nil {
		return err
	}
	if d.home = d.watch.Within(options.Namespaces); len(d.home) == 0 {
		d.warn(`none of its "namespaces" is among those of --namespace, so it gets no rules`)
		return nil
	}
	if !parent.Namespaced {
		d.home = []string{everywhere}
	}
	d.parent(parent)
	if err := errors.Join(d.reads(), d.children()); err != nil {
		return err
	}
	d.waits()
	d.roles()
	return nil
}

func (d *deriver) parent(r kinds.Resource) {
	templates := d.watch.Templates
	d.grant(d.home, r, "get", "list", "watch", "patch")
	if (d.watch.WritesStatus() || templates.Hook != "") && (r.HasStatus || !d.kinds.Knows(r.GroupKind())) {
		d.allow(d.home, target{group: r.Group, resource: r.Plural + "/status"}, "patch")
	}
	if !r.Namespaced {
		d.allow([]string{metav1.NamespaceDefault}, target{resource: "events"}, "create", "patch")
		return
	}
	d.allow(d.home, target{resource: "events"}, "create", "patch")
	if templates.Has(source.BeforeDelete) || templates.Has(source.OnDelete) {
		// To tell whether the namespace is going. A Namespace counts as being in itself, so a Role will do.
		for _, namespace := range d.home {
			d.allow([]string{namespace}, target{resource: "namespaces", name: namespace}, "get")
		}
	}
}

func (d *deriver) reads() (all error) {
	namespaces := slices.Concat(d.home, d.watch.ReadNamespaces)
	if slices.Contains(namespaces, "*") {
		namespaces = []string{everywhere}
	}
	for _, name := range d.watch.Reads {
		r, err := d.resolve(name)
		if all = errors.Join(all, err); err == nil {
			d.grant(namespaces, r, "get", "list", "watch")
		}
	}
	return all
}

func (d *deriver) children() (all error) {
	// Creating by server-side apply takes both patch and create.
	verbs := []string{"get", "list", "watch", "create", "patch"}
	if d.watch.Prune {
		verbs = append(verbs, "delete")
	}
	for _, name := range d.watch.Children {
		r, err := d.resolve(name)
		if all = errors.Join(all, err); err == nil {
			d.grant(d.home, r, verbs...)
		}
	}
	inferred := sets.New[string]()
	for _, s := range d.samples {
		inferred.Insert(s.Resource.String())
		switch where := d.around(s, s.Ref.Namespace); s.event {
		case "":
			d.grant(where, s.Resource, verbs...)
		case source.BeforeDelete:
			d.grant(where, s.Resource, "get", "list", "watch", "create")
		default:
			d.grant(where, s.Resource, "create")
		}
	}
	switch {
	case d.watch.Children != nil || d.watch.Templates.Manifest == "" && !d.watch.Templates.HasHandlers():
	case len(inferred) == 0:
		d.warn(`it has no "children" and no fixture renders any, so it may create nothing; list them in "children"`)
	default:
		d.warn(`it has no "children", so they are inferred from the fixtures as %q; list them there, since any other will be forbidden`, sets.List(inferred))
	}
	return all
}

// waits covers wait-for, which needs no entry in reads and so only shows in what is rendered.
func (d *deriver) waits() {
	seen := false
	for _, s := range d.samples {
		if s.WaitFor == nil {
			continue
		}
		seen = true
		where := []string{everywhere}
		if s.WaitFor.Namespace != "" {
			where = d.around(s, s.WaitFor.Namespace)
		} else if !s.WaitFor.AllNamespaces {
			where = d.around(s, s.Ref.Namespace)
		}
		for _, name := range s.WaitFor.Resources() {
			if r, err := d.kinds.Resolve(name); err == nil {
				d.grant(where, r, "get", "list", "watch")
			} else {
				d.warn("wait-for %q gets no rule; write its resource as PLURAL.GROUP", s.WaitFor)
			}
		}
	}
	if !seen && d.mentions(`/wait-for|\.waitFor\(`) {
		d.warn(`its templates use wait-for, but no fixture renders one; add such a fixture, or list what is waited for in "reads"`)
	}
}

func (d *deriver) resolve(name string) (kinds.Resource, error) {
	r, err := d.kinds.Resolve(name)
	if errors.Is(err, kinds.ErrNotServed) {
		err = fmt.Errorf("%q is neither built in nor defined by a CRD file here; check the spelling, or write it as PLURAL.GROUP", name)
	}
	if err != nil {
		return r, fmt.Errorf("%s: %w", d.place, err)
	}
	return r, nil
}

func on(r kinds.Resource) target { return target{group: r.Group, resource: r.Plural} }

func (d *deriver) grant(namespaces []string, r kinds.Resource, verbs ...string) {
	if !r.Namespaced {
		namespaces = []string{everywhere}
	}
	if !d.kinds.Knows(r.GroupKind()) && !slices.Contains(namespaces, everywhere) {
		d.warn("%s has no CRD file here and is taken to be namespaced; if it is not, add a ClusterRole for it", r)
	}
	d.allow(namespaces, on(r), verbs...)
}

func (d *deriver) warn(format string, args ...any) {
	if text := d.place + ": " + d.watch.Resource + ": " + fmt.Sprintf(format, args...); !slices.Contains(d.Warnings, text) {
		d.Warnings = append(d.Warnings, text)
	}
}
