package plan

import (
	"github.com/jsonnet-controller/jsonnet-controller/internal/inventory"
	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
	"github.com/jsonnet-controller/jsonnet-controller/pkg/ready"
)

// Action is what happens to one child. The same word goes to the log, Events, metrics and previews.
type Action string

// Actions on a rendered child.
const (
	Unchanged  Action = "unchanged"
	Created    Action = "created"
	Configured Action = "configured"
	// Repaired undoes someone's edit or deletion, and Reapplied is asked for by interval or sync-at.
	Repaired  Action = "repaired"
	Reapplied Action = "reapplied"
	Recreated Action = "recreated"
	Adopted   Action = "adopted"
	// Marked has only the controller's own marks put right, as after a move to another shard.
	Marked Action = "marked"
	// Held waits for a lower wave or a wait-for.
	Held Action = "held"
	// Conflict is an object of that name that is not ours.
	Conflict Action = "conflict"
	// Remembered is a Job that completed and has been removed since.
	Remembered Action = "remembered"
	// Terminating is waited for, whether it is to be created again or to leave the inventory.
	Terminating Action = "terminating"
)

// Actions on a child that is no longer wanted.
const (
	Deleted Action = "deleted"
	// Released is let go in place of being deleted.
	Released Action = "released"
	// Retained holds data, and stays in the inventory until the parent is deleted.
	Retained Action = "retained"
	// Forgotten is gone or is not ours, and only leaves the inventory.
	Forgotten Action = "forgotten"
)

// Gated reports whether the action must wait for lower waves and wait-for.
func (a Action) Gated() bool { return a == Created || a == Configured || a == Adopted }

// Policy is what a watch and a parent decide for all their children.
type Policy struct {
	Owner object.Owner
	// Shard is the value of the shard label, or empty.
	Shard string
	// Prune is the watch's key.
	Prune bool
	// BeforeDelete withholds owner references, so that the garbage collector cannot overtake those handlers.
	BeforeDelete bool
	// Force applies even what is unchanged.
	Force bool
}

// Seen is what is known of a child besides the template.
type Seen struct {
	// Live is nil if the child does not exist.
	Live *object.Live
	// Vanished is its last state, if this process saw it go.
	Vanished *object.Live
	Entry    inventory.Entry
	// Ownership is what Ownership returned after an apply that Covers could not confirm, so that such a child is
	// not applied again and again.
	Ownership string
}

// Completed returns the digest of the Job that last ran to its end under this name, or "".
func (s Seen) Completed() string {
	switch last := s.Live; {
	case last != nil:
		return completed(last)
	case s.Vanished != nil:
		return completed(s.Vanished)
	}
	return s.Entry.Completed
}

func completed(job *object.Live) string {
	if !job.Ref().IsJob() || Readiness(job).State != ready.Ready {
		return ""
	}
	return job.Annotations[object.Digest]
}

// Readiness judges what an object did, even if it is now being deleted.
func Readiness(live *object.Live) ready.Result {
	// Built-in kinds that can be unready always have a status, and decoding the others is most of a pass's work.
	if live.StatusJSON() == nil {
		return ready.Result{State: ready.Ready}
	}
	content := live.Unstructured()
	content.SetDeletionTimestamp(nil)
	return ready.Of(content)
}

// Decide returns what a rendered child needs.
func (p Policy) Decide(c *Child, seen Seen) Action {
	live := seen.Live
	switch {
	case live != nil && !p.Owner.Owns(live) && c.Adopt && !live.Deleting():
		return Adopted
	case live != nil && !p.Owner.Owns(live):
		return Conflict
	case (live == nil || live.Deleting()) && seen.Completed() == c.Digest:
		return Remembered
	case live == nil && seen.Vanished != nil && seen.Vanished.Annotations[object.Digest] == c.Digest:
		return Repaired
	case live == nil:
		return Created
	case live.Deleting():
		return Terminating
	case c.CreateOnly:
		return Unchanged
	case live.Annotations[object.Digest] != c.Digest:
		return Configured
	case p.Drifted(c, live) && (seen.Ownership == "" || seen.Ownership != Ownership(p.Owner.FieldManager(), live)):
		return Repaired
	// Applying a Job that its TTL has just removed would run it again.
	case p.Force && !c.Ref.IsJob():
		return Reapplied
	}
	return Unchanged
}

// Drifted reports whether someone changed a field that the template sets.
func (p Policy) Drifted(c *Child, live *object.Live) bool {
	return c.lacksGenerated(live) || !Covers(p.Owner.FieldManager(), p.honouring(live, c.fixed()), live)
}

// Keeps reports whether a child must never be deleted. Either argument may be nil.
func (p Policy) Keeps(c *Child, live *object.Live) bool {
	return !p.Prune || c != nil && c.Keep || live != nil && live.Annotations[object.Prune] == "false"
}
