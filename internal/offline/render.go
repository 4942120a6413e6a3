package offline

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jsonnet-controller/jsonnet-controller/internal/kinds"
	"github.com/jsonnet-controller/jsonnet-controller/internal/lookup"
	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
	"github.com/jsonnet-controller/jsonnet-controller/internal/plan"
	"github.com/jsonnet-controller/jsonnet-controller/internal/project"
	"github.com/jsonnet-controller/jsonnet-controller/internal/source"
	"github.com/jsonnet-controller/jsonnet-controller/internal/template"
)

// Parent is a document that a watch selects.
type Parent struct {
	Watch project.Watch
	*object.Live
	renderer template.Renderer
}

// ErrNoParent is wrapped by the error of Parents when no document is selected.
var ErrNoParent = errors.New("no document is a parent")

// Parents returns what each of the watches selects, in the order of the documents.
func (c *Cluster) Parents(watches ...project.Watch) ([]Parent, error) {
	resources := make([]kinds.Resource, len(watches))
	for i, w := range watches {
		var err error
		if resources[i], err = c.kinds.Resolve(w.Resource); err != nil && !errors.Is(err, kinds.ErrNotServed) {
			return nil, err
		}
	}
	var parents []Parent
	for _, live := range c.objects {
		for i, w := range watches {
			if resources[i].GroupKind() == live.Ref().GroupKind() && w.Selects(live) {
				parents = append(parents, c.parent(w, live))
			}
		}
	}
	if len(parents) == 0 {
		return nil, fmt.Errorf("%w; %s", ErrNoParent, describe(watches))
	}
	return parents, nil
}

func describe(watches []project.Watch) string {
	if len(watches) == 0 {
		return "add a watch with `jsonnet-controller init KIND.GROUP`"
	}
	selected := make([]string, len(watches))
	for i, w := range watches {
		if selected[i] = w.Resource; w.Selector != "" {
			selected[i] += " with the labels " + w.Selector
		}
		if len(w.Namespaces) > 0 {
			selected[i] += " in the namespace " + strings.Join(w.Namespaces, " or ")
		}
	}
	return "add one of what is watched: " + strings.Join(selected, "; ")
}

func (c *Cluster) parent(w project.Watch, live *object.Live) Parent {
	return Parent{Watch: w, Live: live, renderer: template.Renderer{
		Runner: c.project.Runner, Directory: w.Templates, Parent: live, Secrets: &object.Redactor{}, Trace: c.project.Note,
		Lookups: lookup.Session{Source: c, Watch: w.Watch, Parent: live.Ref()},
		Scope:   plan.Scope{Parent: live.Ref(), Allowed: w.Children, Kind: c.kinds.Kind},
	}}
}

// Manifest renders the children. A hook is never run.
func (p Parent) Manifest(ctx context.Context) (plan.Manifest, error) {
	if p.Watch.Templates.Manifest == "" {
		return plan.Manifest{}, nil
	}
	return served(p.renderer.Manifest(ctx))
}

// served fails on what the manager could never apply.
func served(m plan.Manifest, err error) (plan.Manifest, error) {
	for _, c := range m.Children {
		if err == nil && c.Unserved != nil && !c.Defined {
			err = fmt.Errorf("%s: %s (%s): %w", c.File, c.Path, c.Ref, c.Unserved)
		}
	}
	return m, err
}

// Rendered is all that a directory yields for one parent.
type Rendered struct {
	Parent   Parent
	Manifest plan.Manifest
	Status   map[string]any
	Handlers map[source.Event]plan.Manifest
	// Err is the first failure. What would have been rendered after it is empty.
	Err error
}

// Render renders the children, the status if the watch writes it, and every handler.
func (p Parent) Render(ctx context.Context) Rendered {
	r := Rendered{Parent: p, Handlers: map[source.Event]plan.Manifest{}}
	manifest, err := p.Manifest(ctx)
	if err == nil {
		r.Manifest = manifest
	}
	if err == nil && p.Watch.WritesStatus() {
		r.Status, err = p.renderer.Status(ctx)
	}
	for _, event := range source.Events() {
		if err != nil || !p.Watch.Templates.Has(event) {
			continue
		}
		if manifest, err = served(p.renderer.Handlers(ctx, event)); err == nil {
			r.Handlers[event] = manifest
		}
	}
	r.Err = err
	return r
}
