package offline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/jsonnet-controller/jsonnet-controller/internal/crd"
	"github.com/jsonnet-controller/jsonnet-controller/internal/kinds"
	"github.com/jsonnet-controller/jsonnet-controller/internal/lookup"
	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
	"github.com/jsonnet-controller/jsonnet-controller/internal/project"
)

// Cluster holds documents as an API server would have stored them. It is a lookup.Source.
type Cluster struct {
	project *Project
	kinds   *Kinds
	schemas crd.Schemas
	// objects keeps the order of the documents.
	objects []*object.Live
	byRef   map[object.Ref]*object.Live
	byKind  map[schema.GroupKind][]*object.Live
}

// Cluster stores copies of the documents. A CRD among them defines its kind, unless the project does.
func (p *Project) Cluster(documents []map[string]any) (*Cluster, error) {
	definitions := slices.Clone(p.CRDs)
	c := &Cluster{project: p, byRef: map[object.Ref]*object.Live{}, byKind: map[schema.GroupKind][]*object.Live{}}
	for _, document := range documents {
		if refOf(document).IsCRD() {
			definitions = append(definitions, document)
		}
	}
	c.kinds, c.schemas = NewKinds(definitions), crd.SchemasOf(definitions)
	for i, document := range documents {
		ref := refOf(document)
		if ref.Name == "" {
			return nil, fmt.Errorf("object %d, of kind %q, needs a metadata.name that is a string", i+1, ref.Kind)
		}
		if err := c.store(runtime.DeepCopyJSON(document)); err != nil {
			return nil, fmt.Errorf("%s: %w", ref, err)
		}
	}
	for kind, objects := range c.byKind {
		slices.SortFunc(objects, func(a, b *object.Live) int { return object.Compare(a.Ref(), b.Ref()) })
		if !c.kinds.Knows(kind) {
			c.kinds.assume(assumed(objects[0].GroupVersionKind()))
		}
	}
	c.noteStrangers()
	return c, nil
}

// noteStrangers catches a mistyped kind or group, which would otherwise pass for an object that is only looked up.
func (c *Cluster) noteStrangers() {
	for _, live := range c.objects {
		r := assumed(live.GroupVersionKind())
		used := slices.ContainsFunc(c.project.Watches, func(w project.Watch) bool { return r.Is(w.Resource) || r.In(w.Reads) || r.In(w.Children) })
		resembles := slices.ContainsFunc(c.project.CRDs, func(definition map[string]any) bool {
			return slices.ContainsFunc(kinds.FromCRD(definition), func(own kinds.Resource) bool { return own.Group == r.Group || own.Kind == r.Kind })
		})
		if resembles && !used && !c.kinds.Knows(r.GroupKind()) {
			c.project.note(fmt.Sprintf("warning: %s is no parent, since nothing watches %s; check its apiVersion and kind", live.Ref(), r))
		}
	}
}

func refOf(document map[string]any) object.Ref {
	u := unstructured.Unstructured{Object: document}
	return object.Ref{Group: u.GroupVersionKind().Group, Kind: u.GetKind(), Namespace: u.GetNamespace(), Name: u.GetName()}
}

func (c *Cluster) store(document map[string]any) error {
	u := &unstructured.Unstructured{Object: document}
	kind := u.GroupVersionKind()
	resource, err := c.kinds.Kind(kind.GroupKind(), kind.Version)
	if err != nil {
		return err
	}
	// Decoding comes first, since the setters below would hide a field of the wrong type.
	if _, err := object.FromContent(document); err != nil {
		return fmt.Errorf("%w; names, labels and annotations are strings, so quote the value", err)
	}
	if resource.Namespaced {
		u.SetNamespace(cmp.Or(u.GetNamespace(), c.project.Namespace))
	} else {
		u.SetNamespace("")
	}
	if err := admit(u); err != nil {
		return err
	}
	s := c.schemas[kind]
	for _, path := range s.Conform(document) {
		c.project.note(fmt.Sprintf("warning: %s: %s is not in the CRD's schema, and is dropped", refOf(document), path))
	}
	if problems := s.Validate(document); len(problems) > 0 {
		return fmt.Errorf("its CRD refuses it: %s", strings.Join(problems, "; "))
	}
	live, err := object.FromContent(document)
	if err != nil {
		return err
	}
	if c.byRef[live.Ref()] != nil {
		return errors.New("it is there twice; remove or rename one")
	}
	c.objects, c.byRef[live.Ref()] = append(c.objects, live), live
	c.byKind[kind.GroupKind()] = append(c.byKind[kind.GroupKind()], live)
	return nil
}

// Resolve implements lookup.Source. A resource that a watch declares is served even if no document is of it.
func (c *Cluster) Resolve(_ context.Context, name string) (kinds.Resource, error) {
	r, err := c.kinds.Resolve(name)
	if !errors.Is(err, kinds.ErrNotServed) {
		return r, err
	}
	for _, w := range c.project.Watches {
		for _, declared := range slices.Concat(w.Reads, w.Children) {
			candidate, unknown := c.kinds.Resolve(declared)
			if unknown != nil {
				candidate = named(declared)
			}
			if candidate.Is(name) {
				return candidate, nil
			}
		}
	}
	return r, err
}

// Find implements lookup.Source. Field selectors belong to wait-for, which is never judged here.
func (c *Cluster) Find(_ context.Context, r lookup.Request) ([]*object.Live, error) {
	selector, err := labels.Parse(r.Labels)
	if err != nil {
		return nil, err
	}
	var found []*object.Live
	for _, live := range c.byKind[r.Resource.GroupKind()] {
		if (r.Namespace == "" || r.Namespace == live.Namespace) && (r.Name == "" || r.Name == live.Name) && selector.Matches(labels.Set(live.Labels)) {
			found = append(found, live)
		}
	}
	return found, nil
}

// Child implements lookup.Source. Any document will do, since nobody should have to write an owner label by hand.
func (c *Cluster) Child(_ context.Context, _ kinds.Resource, ref object.Ref) (*object.Live, error) {
	return c.byRef[ref], nil
}
