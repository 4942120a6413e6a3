package apply

import (
	"context"
	"slices"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/jsonnet-controller/jsonnet-controller/internal/kinds"
	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
	"github.com/jsonnet-controller/jsonnet-controller/internal/plan"
)

// Survey is the state of the inventory entries that are to be removed.
type Survey struct {
	Entries []plan.Removal
	// Unknown has the entries that were not read. They stay in the inventory.
	Unknown []Outcome
}

// mostMisses bounds the fruitless reads of one pass, since a parent's author can list any number of names.
const mostMisses = 500

// Survey reads the entries. Only the API server can say that one is gone or is not ours. With trustCache it is the
// manager's routine survey, which leaves entries for a later pass once too many were not found.
func (a *Applier) Survey(ctx context.Context, refs []object.Ref, trustCache bool) Survey {
	found, locator := make([]Outcome, len(refs)), a.Client.Locator()
	var misses atomic.Int64
	each(len(refs), func(i int) {
		o := &found[i]
		if o.Ref, o.Before = refs[i], a.Cache.Peek(refs[i]); trustCache && o.Before != nil && a.Policy.Owner.Owns(o.Before) {
			return
		}
		if trustCache && misses.Load() >= mostMisses {
			o.Action, o.Poll = plan.Held, true
			return
		}
		if o.Before, o.Err = locator.Get(ctx, o.Ref); o.Before == nil || !a.Policy.Owner.Owns(o.Before) {
			misses.Add(1)
		}
	})
	var s Survey
	for _, o := range found {
		if o.After = o.Before; o.Err != nil || o.Action == plan.Held {
			s.Unknown = append(s.Unknown, o)
		} else {
			s.Entries = append(s.Entries, plan.Removal{Ref: o.Ref, Live: o.Before})
		}
	}
	return s
}

func (a *Applier) locate(ctx context.Context, ref object.Ref) (*object.Live, error) {
	return a.Client.Locator().Get(ctx, ref)
}

// Orphaned reports whether the parent was deleted with --cascade=orphan. Deleting a child that has an owner
// reference is guarded by its resource version, but one without is not, so for its sake the cache is checked.
func (a *Applier) Orphaned(ctx context.Context, s Survey) (bool, error) {
	owner := a.Policy.Owner
	witness := slices.IndexFunc(s.Entries, func(e plan.Removal) bool { return e.Live != nil && owner.Owns(e.Live) && owner.ReferencedBy(e.Live) })
	exposed := slices.ContainsFunc(s.Entries, func(e plan.Removal) bool { return e.Live != nil && !owner.ReferencedBy(e.Live) })
	if witness < 0 || !exposed {
		return a.Policy.AllOrphaned(s.Entries), nil
	}
	live, err := a.locate(ctx, s.Entries[witness].Ref)
	if err != nil || live != nil && owner.ReferencedBy(live) {
		return false, err
	}
	refs := make([]object.Ref, len(s.Entries))
	for i, e := range s.Entries {
		refs[i] = e.Ref
	}
	if s = a.Survey(ctx, refs, false); len(s.Unknown) > 0 {
		return false, s.Unknown[0].Err
	}
	return a.Policy.AllOrphaned(s.Entries), nil
}

// Remove deletes or lets go of the surveyed entries, last wave first, and never waits: a wave behind one that is
// not gone yet is Held. Staying lists the children that the manifest still has.
func (a *Applier) Remove(ctx context.Context, s Survey, staying []object.Ref, occasion plan.Occasion) []Outcome {
	a.Policy.Removals(s.Entries, staying, occasion)
	outcomes := slices.Clone(s.Unknown)
	// An entry that cannot be read could be in any wave or any Namespace.
	failed := len(outcomes) > 0
	held := failed && occasion == plan.Finalize
	for _, wave := range runs(s.Entries, func(e plan.Removal) int { return e.Wave }) {
		unfinished := false
		for _, stage := range runs(wave, func(e plan.Removal) int { return e.Ref.Stage() }) {
			results := make([]Outcome, len(stage))
			each(len(stage), func(i int) {
				// Deleting a Namespace or a CRD would get round the refusal to delete what is in it.
				results[i] = a.remove(ctx, stage[i], occasion, held || failed && stage[i].Ref.Stage() == 0)
			})
			for _, o := range results {
				failed = failed || o.Err != nil
				unfinished = unfinished || !o.Left() && o.Action != plan.Retained
			}
			outcomes = append(outcomes, results...)
		}
		held = held || unfinished
	}
	return outcomes
}

// Left reports whether a removed child may leave the inventory.
func (o Outcome) Left() bool {
	return o.Err == nil && (o.Action == plan.Forgotten || o.Action == plan.Released || o.Action == plan.Deleted && o.After == nil)
}

func (a *Applier) remove(ctx context.Context, e plan.Removal, occasion plan.Occasion, held bool) Outcome {
	o := Outcome{Ref: e.Ref, Action: e.Action, Before: e.Live, After: e.Live}
	if o.Action == plan.Deleted && held {
		o.Action = plan.Held
	}
	for attempt := 1; a.Mode == Write && (o.Action == plan.Deleted || o.Action == plan.Released); attempt++ {
		if o.Err = a.dispose(ctx, &o, occasion); !apierrors.IsConflict(o.Err) || attempt == attempts {
			break
		}
		if o.Before, o.Err = a.locate(ctx, o.Ref); o.Err != nil {
			break
		}
		// A child that was to be let go is never deleted on second thoughts.
		if fate := a.Policy.Fate(o.Before, occasion); fate == plan.Forgotten || o.Action != plan.Released {
			o.Action = fate
		}
		o.After = o.Before
	}
	if o.Err == nil && o.Action == plan.Deleted && (a.Mode != Write || a.Policy.Encloses(o.Ref)) {
		o.After = nil
	}
	if o.Err == nil && !o.Left() {
		// The watch may have started too late to see it go.
		cached, _ := a.Cache.Watch(ctx, o.Ref)
		o.Poll = cached == nil && o.Action != plan.Retained
	}
	return o
}

func (a *Applier) dispose(ctx context.Context, o *Outcome, occasion plan.Occasion) error {
	r, err := a.Client.Kind(ctx, o.Ref.GroupKind(), "")
	if err != nil {
		return err
	}
	if o.Action == plan.Deleted {
		left, err := a.delete(ctx, r, o.Before)
		if err == nil {
			o.After = left
		}
		return err
	}
	if occasion != plan.Release && a.Policy.Prune {
		if err := a.shelter(ctx, r, o.Ref); err != nil {
			return err
		}
	}
	patch := a.Policy.LetGo(o.Before)
	if patch == nil {
		return nil
	}
	after, err := a.Client.PatchMetadata(ctx, r, o.Before, patch, a.write())
	if err == nil {
		a.wrote(o, after)
	} else if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// delete returns the object if it is still terminating.
func (a *Applier) delete(ctx context.Context, r kinds.Resource, live *object.Live) (*object.Live, error) {
	left, err := a.Client.Delete(ctx, r, live)
	switch {
	case err != nil:
	case left == nil:
		a.Cache.Deleted(live)
	default:
		a.Cache.Wrote(left)
	}
	return left, err
}
