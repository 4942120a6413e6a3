// Package preview runs the manager's renderer and applier against a live cluster, in the modes that write nothing.
package preview

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/jsonnet-controller/jsonnet-controller/internal/apply"
	"github.com/jsonnet-controller/jsonnet-controller/internal/cluster"
	"github.com/jsonnet-controller/jsonnet-controller/internal/crd"
	"github.com/jsonnet-controller/jsonnet-controller/internal/inventory"
	"github.com/jsonnet-controller/jsonnet-controller/internal/kinds"
	"github.com/jsonnet-controller/jsonnet-controller/internal/lookup"
	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
	"github.com/jsonnet-controller/jsonnet-controller/internal/offline"
	"github.com/jsonnet-controller/jsonnet-controller/internal/plan"
	"github.com/jsonnet-controller/jsonnet-controller/internal/project"
	"github.com/jsonnet-controller/jsonnet-controller/internal/template"
)

// Previewer is safe for concurrent use. It remembers look-ups, so it serves one command.
type Previewer struct {
	Client *cluster.Client
	// Project may be nil for Trees.
	Project *offline.Project

	answers answers
}

// Parent is a live object and a watch that selects it.
type Parent struct {
	Watch project.Watch
	Live  *object.Live
}

// Watching returns the watches of a resource.
func (v *Previewer) Watching(r kinds.Resource) []project.Watch {
	if v.Project == nil {
		return nil
	}
	return v.Project.Watching(r)
}

// Parents lists what a watch selects. An empty namespace or name means any.
func (v *Previewer) Parents(ctx context.Context, w project.Watch, namespace, name string) ([]Parent, error) {
	r, err := v.Client.Resolve(ctx, w.Resource)
	if errors.Is(err, kinds.ErrNotServed) && w.Templates.CRD != "" {
		// The manager has yet to install it, so there can be no objects.
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	namespaces := []string{namespace}
	if r.Namespaced && namespace == "" && len(w.Namespaces) > 0 {
		namespaces = w.Namespaces
	}
	var found []Parent
	for _, namespace := range namespaces {
		objects, err := v.read(ctx, lookup.Request{Selection: cluster.Selection{Resource: r, Namespace: namespace, Labels: w.Selector}, Name: name})
		if err != nil {
			return nil, err
		}
		for _, live := range objects {
			if w.Selects(live) {
				found = append(found, Parent{w, live})
			}
		}
	}
	return found, nil
}

// pass mirrors the manager's look at one parent.
type pass struct {
	*Previewer
	watch   project.Watch
	parent  *object.Live
	applier *apply.Applier
	secrets object.Redactor
	schemas crd.Schemas
	// assumed has the children that earlier passes would have changed, and asked those that this one read.
	assumed map[object.Ref]assumption
	asked   map[object.Ref]bool
}

func (v *Previewer) begin(parent Parent, mode apply.Mode) (*pass, error) {
	p := &pass{Previewer: v, watch: parent.Watch, parent: parent.Live, schemas: crd.SchemasOf(v.Project.CRDs),
		assumed: map[object.Ref]assumption{}, asked: map[object.Ref]bool{}}
	listed, err := inventory.Of(p.watch.Name, p.parent)
	if errors.Is(err, inventory.ErrNewer) {
		return nil, err
	}
	p.secrets.LearnLive(p.parent)
	p.applier = &apply.Applier{Client: v.Client, Cache: apply.NoCache{}, Mode: mode, Known: listed, Policy: p.watch.Policy(p.parent)}
	p.applier.Reader = p.session()
	return p, nil
}

func (p *pass) session() lookup.Session {
	return lookup.Session{Source: p, Watch: p.watch.Watch, Parent: p.parent.Ref(), Inventory: p.applier.Known, Defaults: p.schemas.Conformed}
}

func (p *pass) renderer(ctx context.Context) template.Renderer {
	return template.Renderer{
		Runner: p.Project.Runner, Directory: p.watch.Templates, Parent: p.schemas.Conformed(p.parent),
		Lookups: p.session(), Secrets: &p.secrets, Trace: p.Project.Note,
		Scope: plan.Scope{Parent: p.parent.Ref(), Allowed: p.watch.Children,
			Kind: func(kind schema.GroupKind, version string) (kinds.Resource, error) {
				return p.Client.Kind(ctx, kind, version)
			}},
	}
}

// apply renders the manifest and takes it through the applier.
func (p *pass) apply(ctx context.Context) (plan.Manifest, []apply.Outcome, error) {
	manifest, err := p.renderer(ctx).Manifest(ctx)
	if err == nil {
		err = p.assumeTakeOver(ctx, manifest)
	}
	if err != nil {
		return manifest, nil, err
	}
	outcomes := p.applier.Apply(ctx, manifest.Children)
	for _, o := range outcomes {
		p.secrets.LearnLive(o.Before)
		p.secrets.LearnLive(o.After)
	}
	return manifest, outcomes, nil
}

// prune returns what would become of the children that the manifest no longer has.
func (p *pass) prune(ctx context.Context, manifest plan.Manifest) []apply.Outcome {
	dropped, staying := manifest.Dropped(p.applier.Known)
	outcomes := p.applier.Remove(ctx, p.applier.Survey(ctx, dropped, false), staying, plan.Prune)
	for _, o := range outcomes {
		p.secrets.LearnLive(o.Before)
	}
	return slices.DeleteFunc(outcomes, func(o apply.Outcome) bool { return o.Err == nil && o.Action == plan.Forgotten })
}
