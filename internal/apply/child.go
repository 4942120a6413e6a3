package apply

import (
	"cmp"
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
	"github.com/jsonnet-controller/jsonnet-controller/internal/plan"
	"github.com/jsonnet-controller/jsonnet-controller/pkg/ready"
)

// child brings one child in line. Gate is what the lower waves are waiting for, if anything.
func (a *Applier) child(ctx context.Context, c *plan.Child, gate string) Outcome {
	seen := plan.Seen{Entry: a.Known.Children[c.Ref], Ownership: a.Ownership[c.Ref]}
	o := Outcome{Ref: c.Ref, Child: c, Action: plan.Held, Completed: seen.Completed()}
	switch {
	case c.Unserved == nil:
	case gate != "":
		return o.waiting(gate)
	case c.Defined:
		o.Poll = true
		return o.waiting("waiting for its CustomResourceDefinition")
	default:
		o.Err = c.Unserved
		return o
	}
	if o.Err = a.find(ctx, c, &seen, gate); o.Err != nil {
		return o
	}
	for attempt := 1; ; attempt++ {
		if o = a.settle(ctx, c, seen, gate); !apierrors.IsConflict(o.Err) || attempt == attempts {
			return o
		}
		if seen.Live, o.Err = a.get(ctx, c.Resource, c.Ref); o.Err != nil {
			return o
		}
	}
}

func (o Outcome) waiting(why string) Outcome {
	o.Ready = ready.Result{State: ready.Progressing, Message: why}
	return o
}

// find believes the cache's silence about a new child, because creating is refused if the cache is wrong. One
// that is already in the inventory is looked for, or a conflict would be retried by writing.
func (a *Applier) find(ctx context.Context, c *plan.Child, seen *plan.Seen, gate string) (err error) {
	if seen.Live, err = a.Cache.Watch(ctx, c.Ref); seen.Live != nil || err != nil {
		return err
	}
	if a.Known.Has(c.Ref) {
		seen.Vanished = a.Cache.LastSeen(c.Ref)
	}
	action := a.Policy.Decide(c, *seen)
	if a.Mode == Write && (!a.Known.Has(c.Ref) || action == plan.Remembered || action.Gated() && gate != "") {
		return nil
	}
	seen.Live, err = a.get(ctx, c.Resource, c.Ref)
	return err
}

// settle decides on one view of a child, and acts on it.
func (a *Applier) settle(ctx context.Context, c *plan.Child, seen plan.Seen, gate string) Outcome {
	o := Outcome{Ref: c.Ref, Child: c, Action: a.Policy.Decide(c, seen), Before: seen.Live, After: seen.Live, Ownership: seen.Ownership}
	hold := ""
	if o.Action.Gated() {
		hold, o.Err = a.holdFor(ctx, c, gate)
	}
	if o.Err == nil && hold == "" {
		o.Err = a.checkClaim(ctx, &o)
	}
	if o.Err == nil {
		o.Err = a.checkParent(ctx, o, hold != "")
	}
	switch {
	case o.Err != nil:
	case hold != "":
		o.Action = plan.Held
		o.Err = a.remark(ctx, &o)
	case o.Action == plan.Unchanged:
		o.Err = a.remark(ctx, &o)
	case o.Action == plan.Terminating || o.Action == plan.Remembered:
	case a.Mode == Observe:
		hold = "not " + string(o.Action) + " yet"
	case o.Action == plan.Adopted && c.CreateOnly:
		o.Err = a.remark(ctx, &o)
	default:
		if o.Err = a.send(ctx, &o); o.Err == nil || o.Action != plan.Adopted && !apierrors.IsConflict(o.Err) {
			o.Err = cmp.Or(o.Err, a.remark(ctx, &o))
		}
	}
	if o.After == nil || a.Policy.Owner.Owns(o.After) {
		seen.Live = o.After
		o.Completed = seen.Completed()
	}
	switch {
	case o.Err != nil:
	case hold != "":
		return o.waiting(hold)
	case o.Action == plan.Terminating:
		return o.waiting("waiting for the old object to be deleted")
	case o.After == nil:
		o.Ready = ready.Result{State: ready.Ready}
	default:
		o.Ready = plan.Readiness(o.After)
	}
	return o
}

// checkParent guards against undoing what a parent's deletion or another shard did to a child.
func (a *Applier) checkParent(ctx context.Context, o Outcome, held bool) error {
	switch live := o.Before; {
	case a.Mode != Write:
	case live == nil && !held && o.Action != plan.Remembered && a.Known.Has(o.Ref):
		return a.confirm(ctx)
	case live != nil && a.Policy.Owner.Orphaned(live):
		// The parent must be read after the child, so an earlier answer will not do.
		return a.Confirm(ctx)
	case live != nil && o.Action != plan.Adopted && live.Labels[object.ShardLabel] != a.Policy.Shard:
		return a.confirm(ctx)
	}
	return nil
}

func (a *Applier) send(ctx context.Context, o *Outcome) error {
	c := o.Child
	var after *object.Live
	desired := a.Policy.Desired(c, o.Before)
	err := a.foretell(ctx, *o, desired)
	if err == nil {
		after, err = a.Client.Apply(ctx, c.Resource, c.Ref, desired, a.write())
	}
	if immutable(err) && o.Before != nil {
		return a.recreate(ctx, o, err)
	}
	if err != nil {
		return err
	}
	a.wrote(o, after)
	if o.Ownership = ""; o.Action == plan.Repaired && a.Policy.Drifted(c, after) {
		o.Ownership = plan.Ownership(a.Policy.Owner.FieldManager(), after)
	}
	return nil
}

func (a *Applier) wrote(o *Outcome, after *object.Live) {
	if o.After = after; a.Mode == Write {
		a.Cache.Wrote(after)
	}
}

// remark may take two patches, since one can lift the prune annotation that withheld the owner reference.
func (a *Applier) remark(ctx context.Context, o *Outcome) error {
	for range 2 {
		if a.Mode != Write || o.After == nil || o.Action != plan.Adopted && !a.Policy.Owner.Owns(o.After) {
			return nil
		}
		patch := a.Policy.Remark(o.Child, o.After)
		if patch == nil {
			return nil
		}
		after, err := a.Client.PatchMetadata(ctx, o.Child.Resource, o.After, patch, a.write())
		if err != nil {
			return err
		}
		if o.Action == plan.Unchanged && (a.Policy.Owner.Orphaned(o.After) || o.After.Labels[object.OwnerLabel] != a.Policy.Owner.Label) {
			o.Action = plan.Repaired
		} else if o.Action == plan.Unchanged {
			o.Action = plan.Marked
		}
		a.wrote(o, after)
	}
	return nil
}
