package preview

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/jsonnet-controller/jsonnet-controller/internal/apply"
	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
	"github.com/jsonnet-controller/jsonnet-controller/internal/plan"
)

// mostPasses bounds how far a change is followed through child().
const mostPasses = 8

// forecast is where the manager's passes would end.
type forecast struct {
	manifest plan.Manifest
	applied  []apply.Outcome
	pruned   map[object.Ref]apply.Outcome
	// restless says that they had not ended after mostPasses.
	restless bool
}

// follow goes through the passes as the manager would. It renders again after a change to a child that the render
// read, and only prunes once there is none.
func (p *pass) follow(ctx context.Context) (f forecast, err error) {
	f.pruned = map[object.Ref]apply.Outcome{}
	for range mostPasses {
		clear(p.asked)
		if f.manifest, f.applied, err = p.apply(ctx); err != nil {
			return f, err
		}
		again, complete := false, len(f.manifest.Pending) == 0
		for i := range f.applied {
			o := &f.applied[i]
			o.Err = cmp.Or(o.Err, p.checkWaitFor(ctx, *o, f.applied))
			complete = complete && (o.Err == nil || p.prerequisite(*o, f.applied) != "")
			again = p.assumeApplied(ctx, *o, f.applied) && p.asked[o.Ref] || again
		}
		if complete && !again {
			for _, o := range p.prune(ctx, f.manifest) {
				if _, before := f.pruned[o.Ref]; !before && (o.Action == plan.Deleted || o.Action == plan.Held) {
					p.assumed[o.Ref], again = assumption{}, again || p.asked[o.Ref]
				}
				f.pruned[o.Ref] = o
			}
		}
		if !again {
			return f, nil
		}
	}
	f.restless = true
	return f, nil
}

func (f forecast) removals() []apply.Outcome {
	return slices.SortedFunc(maps.Values(f.pruned), func(a, b apply.Outcome) int { return object.Compare(b.Ref, a.Ref) })
}

// assumption is a child as an earlier pass would have left it: made from a digest, or gone.
type assumption struct {
	live   *object.Live
	digest string
}

// assumeApplied lets child() see what an outcome would leave, and reports whether that is news.
func (p *pass) assumeApplied(ctx context.Context, o apply.Outcome, siblings []apply.Outcome) bool {
	// Each dry run makes up its own UID and generated values, so the first answer for a digest stands.
	if p.assumed[o.Ref].digest == o.Child.Digest {
		return false
	}
	live := o.After
	switch {
	case p.prerequisite(o, siblings) != "" || o.Action == plan.Terminating:
		live = p.asChild(rendered(o))
	case o.Err != nil:
		return false
	case o.Action == plan.Recreated:
		live = p.asChild(p.replacement(ctx, o))
	case o.After == o.Before:
		return false
	}
	p.secrets.LearnLive(live)
	p.assumed[o.Ref] = assumption{live, o.Child.Digest}
	return true
}

func (p *pass) asChild(content map[string]any) *object.Live {
	p.applier.Policy.Label(content)
	live, _ := object.FromContent(content) // It was decoded from JSON.
	return live
}

// checkWaitFor refuses a wait for a resource that is not served, unless a CRD that is yet to come may change that.
func (p *pass) checkWaitFor(ctx context.Context, o apply.Outcome, siblings []apply.Outcome) error {
	if o.Child.WaitFor == nil || !o.Action.Gated() || slices.ContainsFunc(siblings, func(s apply.Outcome) bool { return s.Ref.IsCRD() }) {
		return nil
	}
	for _, name := range o.Child.WaitFor.Resources() {
		if _, err := p.Client.Resolve(ctx, name); err != nil {
			onDisk := p.Project.Kinds()
			if r, unknown := onDisk.Resolve(name); unknown != nil || !onDisk.Knows(r.GroupKind()) {
				return fmt.Errorf("wait-for %q: %w", o.Child.WaitFor, err)
			}
		}
	}
	return nil
}
