package project

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/jsonnet-controller/jsonnet-controller/internal/inventory"
	"github.com/jsonnet-controller/jsonnet-controller/internal/kinds"
	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
	"github.com/jsonnet-controller/jsonnet-controller/internal/plan"
	"github.com/jsonnet-controller/jsonnet-controller/internal/source"
)

// Watching returns the watches of a resource, in the order of the file.
func (p *Project) Watching(r kinds.Resource) []Watch {
	return slices.DeleteFunc(slices.Clone(p.Watches), func(w Watch) bool { return !r.Is(w.Resource) })
}

// SucceedsShell reports whether a watch of r takes its parents over from the shell-script controller. Among several
// watches, that falls to the one that has the controller's name.
func (p *Project) SucceedsShell(w Watch, r kinds.Resource) bool {
	rival := func(other Watch) bool { return other.ID() != w.ID() }
	return w.Templates.Manifest != "" && (w.Name == p.controllerName || !slices.ContainsFunc(p.Watching(r), rival))
}

// Selects reports whether an object of the watched resource is a parent.
func (w Watch) Selects(live *object.Live) bool {
	selector, err := labels.Parse(w.Selector)
	inScope := live.Namespace == "" || len(w.Namespaces) == 0 || slices.Contains(w.Namespaces, live.Namespace)
	return err == nil && inScope && selector.Matches(labels.Set(live.Labels))
}

// Within returns the namespaces that both the watch and a manager's --namespace allow: one "" for all, and none if
// they have none in common.
func (w Watch) Within(allowed []string) []string {
	switch {
	case len(w.Namespaces) == 0 && len(allowed) == 0:
		return []string{""}
	case len(w.Namespaces) == 0:
		return allowed
	case len(allowed) == 0:
		return w.Namespaces
	}
	return slices.DeleteFunc(slices.Clone(w.Namespaces), func(name string) bool { return !slices.Contains(allowed, name) })
}

// Policy returns what the watch decides for all the children of one parent.
func (w Watch) Policy(parent *object.Live) plan.Policy {
	return plan.Policy{Owner: object.OwnerOf(w.Name, parent), Prune: w.Prune, BeforeDelete: w.Templates.Has(source.BeforeDelete)}
}

// Stranded returns an error for a parent that has children from a manifest that the directory no longer has.
func (w Watch) Stranded(parent *object.Live) error {
	if w.Templates.Manifest != "" {
		return nil
	}
	if listed, _ := inventory.Of(w.Name, parent); listed.UID != string(parent.UID) || len(listed.Children) == 0 {
		return nil
	}
	return fmt.Errorf("%s has no manifest.jsonnet, but the parent has children from one; put it back, "+
		"have it yield [] to prune them, or keep them with `jsonnet-controller release`", w.Templates.Program.Name)
}
