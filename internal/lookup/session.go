// Package lookup answers the questions that templates and wait-for ask of the cluster: what they may read, where
// the answers come from, and which parents to wake when an answer changes.
package lookup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/jsonnet-controller/jsonnet-controller/internal/cluster"
	"github.com/jsonnet-controller/jsonnet-controller/internal/condition"
	"github.com/jsonnet-controller/jsonnet-controller/internal/engine"
	"github.com/jsonnet-controller/jsonnet-controller/internal/inventory"
	"github.com/jsonnet-controller/jsonnet-controller/internal/kinds"
	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
	"github.com/jsonnet-controller/jsonnet-controller/internal/plan"
	"github.com/jsonnet-controller/jsonnet-controller/pkg/watches"
)

// Request selects objects. With a Name, it selects at most one.
type Request struct {
	cluster.Selection
	Name string
}

// Source is where answers come from: caches in the manager, the API server or a fixture in a preview.
type Source interface {
	Resolve(ctx context.Context, name string) (kinds.Resource, error)
	// Find returns objects sorted by namespace and name.
	Find(ctx context.Context, r Request) ([]*object.Live, error)
	// Child returns nil unless the object exists and is the parent's.
	Child(ctx context.Context, r kinds.Resource, ref object.Ref) (*object.Live, error)
}

// Session applies a watch's rules to one parent's look-ups.
type Session struct {
	Source    Source
	Watch     watches.Watch
	Parent    object.Ref
	Inventory inventory.Inventory
	// Defaults, if set, fills in what the project's CRD files will add to an object that a template reads.
	Defaults func(*object.Live) *object.Live
}

// For returns the look-ups of one render. Any Secret that it reads is taught to the redactors.
func (s Session) For(secrets ...*object.Redactor) engine.Lookups { return render{s, secrets} }

type render struct {
	Session
	secrets []*object.Redactor
}

func (r render) Lookup(ctx context.Context, q engine.Query) ([][]byte, error) {
	found, err := r.answer(ctx, q)
	objects := make([][]byte, len(found))
	for i, live := range found {
		for _, redactor := range r.secrets {
			redactor.LearnLive(live)
		}
		if r.Defaults != nil {
			live = r.Defaults(live)
		}
		objects[i] = live.TemplateJSON()
	}
	return objects, err
}

func (s Session) answer(ctx context.Context, q engine.Query) ([]*object.Live, error) {
	resource, err := s.resolve(ctx, q)
	if err != nil {
		return nil, err
	}
	r := Request{Selection: cluster.Selection{Resource: resource}, Name: q.Name}
	if resource.Namespaced && q.Namespace != "*" {
		r.Namespace = cmp.Or(q.Namespace, plan.HomeOf(s.Parent))
	}
	if q.Verb != engine.List && resource.Namespaced && r.Namespace == "" {
		return nil, fmt.Errorf("say which namespace %q is in, as the third argument", q.Name)
	}
	if q.Verb == engine.Child {
		return s.child(ctx, r)
	}
	if err := s.permit(r); err != nil {
		return nil, err
	}
	selector, err := labels.Parse(q.Selector)
	if err != nil {
		return nil, fmt.Errorf("%q is not a label selector: %w", q.Selector, err)
	}
	if r.Labels = selector.String(); q.Verb == engine.Get && !inventory.IsPathSegment(q.Name) {
		return nil, nil
	}
	return s.Source.Find(ctx, r)
}

// resolve settles an ambiguous name by the watch's own lists, where just one of the candidates is on them.
func (s Session) resolve(ctx context.Context, q engine.Query) (kinds.Resource, error) {
	resource, err := s.Source.Resolve(ctx, q.Resource)
	ambiguous, ok := errors.AsType[*kinds.AmbiguousError](err)
	if !ok {
		return resource, err
	}
	var listed []kinds.Resource
	for _, name := range ambiguous.Candidates {
		candidate, failed := s.Source.Resolve(ctx, name)
		if failed == nil && (q.Verb == engine.Child && candidate.In(s.Watch.Children) || q.Verb != engine.Child && candidate.In(s.Watch.Reads)) {
			listed = append(listed, candidate)
		}
	}
	if len(listed) == 1 {
		return listed[0], nil
	}
	return resource, err
}

func (s Session) child(ctx context.Context, r Request) ([]*object.Live, error) {
	if s.Watch.Children != nil && !r.Resource.In(s.Watch.Children) {
		return nil, fmt.Errorf(`%s is not among the watch's "children"; add it there, or use get()`, r.Resource)
	}
	if !inventory.IsPathSegment(r.Name) {
		return nil, nil
	}
	live, err := s.Source.Child(ctx, r.Resource, object.Ref{Group: r.Resource.Group, Kind: r.Resource.Kind, Namespace: r.Namespace, Name: r.Name})
	if live == nil {
		return nil, err
	}
	return []*object.Live{live}, err
}

func (s Session) permit(r Request) error {
	allowed := s.Watch.ReadNamespaces
	switch {
	case !r.Resource.In(s.Watch.Reads):
		return fmt.Errorf(`the watch may not read it; add %q to "reads" in watches.json`, r.Resource.String())
	case !r.Resource.Namespaced || s.Parent.Namespace == "" || r.Namespace == s.Parent.Namespace || slices.Contains(allowed, "*"):
		return nil
	case !slices.Contains(allowed, r.Namespace):
		return fmt.Errorf(`the watch may not read outside the parent's namespace; add %q to "readNamespaces" in watches.json`, cmp.Or(r.Namespace, "*"))
	}
	return nil
}

// List implements condition.Reader. A wait-for shows a template nothing, so it needs no entry in reads.
func (s Session) List(ctx context.Context, q condition.Query) ([]*unstructured.Unstructured, error) {
	resource, err := s.Source.Resolve(ctx, q.Resource)
	if err != nil {
		return nil, err
	}
	r := Request{Selection: cluster.Selection{Resource: resource, Labels: q.LabelSelector, Fields: q.FieldSelector}, Name: q.Name}
	if resource.Namespaced {
		r.Namespace = q.Namespace
	}
	found, err := s.Source.Find(ctx, r)
	var objects []*unstructured.Unstructured
	for _, live := range found {
		objects = append(objects, live.Unstructured())
	}
	ref := object.Ref{Group: resource.Group, Kind: resource.Kind, Namespace: r.Namespace, Name: r.Name}
	if digest := s.Inventory.Children[ref].Completed; len(objects) == 0 && digest != "" {
		objects = append(objects, completedJob(ref, digest))
	}
	return objects, err
}

// completedJob stands in for a sibling Job that its TTL removed, which would otherwise be waited for forever.
func completedJob(ref object.Ref, digest string) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "batch/v1", "kind": "Job",
		"metadata": map[string]any{"namespace": ref.Namespace, "name": ref.Name, "annotations": map[string]any{object.Digest: digest}},
		"status":   map[string]any{"succeeded": int64(1), "conditions": []any{map[string]any{"type": "Complete", "status": "True"}}},
	}}
}
