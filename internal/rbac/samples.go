package rbac

import (
	"context"
	"fmt"
	"regexp"
	"slices"

	"github.com/jsonnet-controller/jsonnet-controller/internal/fixture"
	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
	"github.com/jsonnet-controller/jsonnet-controller/internal/offline"
	"github.com/jsonnet-controller/jsonnet-controller/internal/plan"
	"github.com/jsonnet-controller/jsonnet-controller/internal/source"
)

// sample is an object that a fixture rendered.
type sample struct {
	*plan.Child
	parent object.Ref
	// event is empty for a child.
	event source.Event
}

// renderFixtures returns the samples by the ID of their watch. A render that fails as its fixture expects adds
// what it got to. Any other failure is an error, or deploying the rules would take rights from the running manager.
func renderFixtures(ctx context.Context, p *offline.Project, policy *Policy) (map[string][]sample, error) {
	fixtures, err := p.Fixtures()
	if err != nil {
		return nil, err
	}
	samples := map[string][]sample{}
	for _, f := range fixtures {
		rendered, err := p.RenderFixture(ctx, f)
		if ctx.Err() != nil {
			return nil, err
		}
		if err != nil {
			policy.Warnings = append(policy.Warnings, fmt.Sprintf("%s is left out: %v", f.Path, err))
		} else if slices.ContainsFunc(rendered, func(r offline.Rendered) bool { return r.Err != nil }) {
			if _, err := fixture.Judge(f, rendered); err != nil {
				return nil, fmt.Errorf("%s fails, so the rules could be incomplete: %w", f.Path, err)
			}
		}
		for _, r := range rendered {
			add := func(event source.Event, m plan.Manifest) {
				for _, c := range m.Children {
					samples[r.Parent.Watch.ID()] = append(samples[r.Parent.Watch.ID()], sample{c, r.Parent.Ref(), event})
				}
			}
			add("", r.Manifest)
			for _, event := range source.Events() {
				add(event, r.Handlers[event])
			}
		}
	}
	return samples, nil
}

// around generalises from the namespace that one sample used to those that all like it may use. One that is
// spelt out in the templates is taken to be fixed; any other comes from the parent or a look-up.
func (d *deriver) around(s sample, namespace string) []string {
	switch {
	case namespace == "" || namespace == s.parent.Namespace || d.home[0] == everywhere:
		return d.home
	case d.spellsOut(namespace):
		return []string{namespace}
	}
	d.warn(`a %s reaches a namespace that the template computes, so its rule is for all namespaces`, s.Ref.Kind)
	return []string{everywhere}
}

// spellsOut reports whether the templates have a name as a whole word in a string.
func (d *deriver) spellsOut(name string) bool {
	name = regexp.QuoteMeta(name)
	return d.mentions(`['"]` + name + `['"]|(-n|--namespace)[ =]?` + name + `[ '"]`)
}

func (d *deriver) mentions(pattern string) bool {
	wanted := regexp.MustCompile(pattern)
	for _, file := range d.watch.Templates.Program.Files {
		if wanted.Match(file.Content) {
			return true
		}
	}
	return false
}
