package preview

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jsonnet-controller/jsonnet-controller/internal/apply"
	"github.com/jsonnet-controller/jsonnet-controller/internal/inventory"
	"github.com/jsonnet-controller/jsonnet-controller/internal/kinds"
	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
	"github.com/jsonnet-controller/jsonnet-controller/internal/parents"
	"github.com/jsonnet-controller/jsonnet-controller/internal/plan"
	"github.com/jsonnet-controller/jsonnet-controller/internal/project"
	"github.com/jsonnet-controller/jsonnet-controller/internal/status"
	"github.com/jsonnet-controller/jsonnet-controller/pkg/ready"
)

// Identity names an object in a Tree.
type Identity struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// Tree is a parent with the children of all its watches. Its JSON form is what `tree -o json` prints.
type Tree struct {
	Identity
	Ready    bool          `json:"ready"`
	Reason   status.Reason `json:"reason"`
	Message  string        `json:"message"`
	Children []Node        `json:"children"`
}

// Node is one child.
type Node struct {
	Identity
	Watch   string `json:"watch"`
	Wave    int    `json:"wave"`
	State   State  `json:"state"`
	Message string `json:"message,omitempty"`
}

// State is a ready.State, or one of those below.
type State string

// The states that are not about a live object's own readiness.
const (
	Waiting  State = "Waiting"
	Missing  State = "Missing"
	Conflict State = "Conflict"
	Deleting State = "Deleting"
	Retained State = "Retained"
)

// Tree reads a parent's children. With the templates at hand it also knows of those that are still to come, and
// what each waits for; otherwise it goes by the inventory. Problem is why the templates could not be used.
func (v *Previewer) Tree(ctx context.Context, r kinds.Resource, live *object.Live) (t Tree, problem, err error) {
	t = Tree{Identity: Identity(live.Ref()), Children: []Node{}}
	watches := slices.DeleteFunc(v.Watching(r), func(w project.Watch) bool { return !w.Selects(live) })
	unseen := parents.Marks(live)
	if len(watches)+len(unseen)+len(object.StatusWriters(live)) == 0 {
		return t, nil, fmt.Errorf("%s has no marks of this controller, and no watch here selects it; check --watches, and that the manager is running", live.Ref())
	}
	var pending []string
	for _, w := range watches {
		if live.Deleting() || parents.Suspended(live) {
			continue
		}
		if problem = cmp.Or(problem, w.Stranded(live)); w.Templates.Manifest == "" {
			continue
		}
		nodes, messages, err := v.rendered(ctx, Parent{w, live})
		if problem = cmp.Or(problem, err); err == nil {
			t.Children, pending = append(t.Children, nodes...), append(pending, messages...)
			unseen = slices.DeleteFunc(unseen, func(name string) bool { return name == w.Name })
		}
	}
	for _, name := range unseen {
		nodes, err := v.listed(ctx, name, live)
		if err != nil {
			return t, problem, err
		}
		t.Children = append(t.Children, nodes...)
	}
	slices.SortStableFunc(t.Children, func(a, b Node) int { return cmp.Compare(a.Wave, b.Wave) })
	t.Reason, t.Message = t.judge(live, pending, problem)
	t.Ready = t.Reason == status.Applied
	return t, problem, nil
}

func (v *Previewer) rendered(ctx context.Context, parent Parent) (nodes []Node, pending []string, err error) {
	p, err := v.begin(parent, apply.Observe)
	if err != nil {
		return nil, nil, err
	}
	manifest, outcomes, err := p.apply(ctx)
	if err != nil {
		return nil, nil, err
	}
	for _, o := range append(outcomes, p.prune(ctx, manifest)...) {
		n := Node{Identity: Identity(o.Ref), Watch: p.watch.Name, State: State(o.Ready.State), Message: o.Ready.Message}
		if o.Child != nil {
			n.Wave = o.Child.Wave
		} else if o.Before != nil {
			n.Wave = plan.WaveOf(o.Before)
		}
		switch {
		case o.Err != nil && o.Action == plan.Conflict:
			n.State, n.Message = Conflict, o.Err.Error()
		case o.Err != nil:
			n.State, n.Message = State(ready.Failed), o.Err.Error()
		case o.Action == plan.Retained:
			n.State, n.Message = Retained, retained
		case o.Child == nil && o.Action == plan.Terminating:
			n.State, n.Message = Deleting, heldBy(o.Before)
		case o.Child == nil:
			n.State, n.Message = Waiting, "no longer rendered; it leaves once the rest is applied"
		case o.Action == plan.Remembered:
			n.Message = completed
		case o.Action != plan.Unchanged:
			n.State = Waiting
		}
		n.Message = p.secrets.Redact(n.Message)
		nodes = append(nodes, n)
	}
	if event := p.applier.Known.Events.Started; event != "" {
		manifest.Pending = append(manifest.Pending, event+" has not finished; see the parent's Events")
	}
	return nodes, manifest.Pending, nil
}

const completed = "completed, and removed since"

func heldBy(live *object.Live) string {
	if len(live.Finalizers) == 0 {
		return ""
	}
	return "held by the finalizer " + strings.Join(live.Finalizers, ", ")
}

func (v *Previewer) listed(ctx context.Context, watch string, parent *object.Live) (nodes []Node, err error) {
	owner := object.OwnerOf(watch, parent)
	known, err := inventory.Of(watch, parent)
	if err != nil && !errors.Is(err, inventory.ErrNewer) {
		return nil, fmt.Errorf("the annotation %s is missing or damaged; let the manager rebuild it, or pass --watches", owner.InventoryKey())
	} else if err != nil {
		return nil, err
	}
	survey := (&apply.Applier{Client: v.Client, Cache: apply.NoCache{}, Mode: apply.Observe}).Survey(ctx, known.Refs(), false)
	if len(survey.Unknown) > 0 {
		return nil, fmt.Errorf("%s: %w", survey.Unknown[0].Ref, survey.Unknown[0].Err)
	}
	for _, e := range survey.Entries {
		n := Node{Identity: Identity(e.Ref), Watch: watch}
		if e.Live != nil {
			n.Wave = plan.WaveOf(e.Live)
		}
		switch {
		case e.Live == nil && known.Children[e.Ref].Completed != "":
			n.State, n.Message = State(ready.Ready), completed
		case e.Live == nil:
			n.State = Missing
		case !owner.Owns(e.Live):
			n.State, n.Message = Conflict, "it exists and is not this parent's"
		case e.Live.Deleting():
			n.State, n.Message = Deleting, heldBy(e.Live)
		default:
			result := plan.Readiness(e.Live)
			n.State, n.Message = State(result.State), result.Message
		}
		nodes = append(nodes, n)
	}
	return nodes, nil
}

// judge takes the manager's own word where there is one, and else decides as it would.
func (t Tree) judge(live *object.Live, pending []string, problem error) (status.Reason, string) {
	current, upToDate := status.Current(live)
	reported := len(object.StatusWriters(live)) > 0
	switch {
	case parents.Suspended(live) && !live.Deleting():
		return status.Suspended, "nothing is applied or pruned until it is resumed"
	case live.Deleting() && (!reported || !upToDate):
		return status.Deleting, heldBy(live)
	case reported && upToDate:
		return current.Reason, current.Message
	case reported:
		return status.Progressing, fmt.Sprintf("the manager has not reported on generation %d yet", live.Generation)
	case problem != nil:
		return status.RenderFailed, problem.Error()
	}
	first := func(states ...State) string {
		i := slices.IndexFunc(t.Children, func(n Node) bool { return slices.Contains(states, n.State) })
		if i < 0 {
			return ""
		}
		n := t.Children[i]
		return object.Ref(n.Identity).String() + ": " + cmp.Or(n.Message, strings.ToLower(string(n.State)))
	}
	for _, verdict := range []struct {
		reason  status.Reason
		message string
	}{
		{status.Conflict, first(Conflict)},
		{status.ChildFailed, first(State(ready.Failed))},
		{status.Pending, strings.Join(pending, "; ")},
		{status.Progressing, first(State(ready.Progressing), Waiting, Missing, Deleting)},
	} {
		if verdict.message != "" {
			return verdict.reason, verdict.message
		}
	}
	return status.Applied, "every child is applied and ready"
}
