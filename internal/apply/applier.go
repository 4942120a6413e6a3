// Package apply carries out the planner's decisions. Every write names the exact version of the object that the
// decision was made on, so a stale cache can cost a request but never an object.
package apply

import (
	"context"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/jsonnet-controller/jsonnet-controller/internal/cluster"
	"github.com/jsonnet-controller/jsonnet-controller/internal/condition"
	"github.com/jsonnet-controller/jsonnet-controller/internal/inventory"
	"github.com/jsonnet-controller/jsonnet-controller/internal/kinds"
	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
	"github.com/jsonnet-controller/jsonnet-controller/internal/plan"
	"github.com/jsonnet-controller/jsonnet-controller/pkg/ready"
)

// attempts bounds how often one child is read again after losing a race.
const attempts = 5

// Cache holds the objects that have an owner label. Absence from it proves nothing.
type Cache interface {
	// Watch makes sure that changes to ref will be noticed, and returns it if it is cached.
	Watch(ctx context.Context, ref object.Ref) (*object.Live, error)
	// Peek starts no watch, so that a forged inventory cannot either.
	Peek(ref object.Ref) *object.Live
	// LastSeen returns the final state of an object that someone else deleted, or nil.
	LastSeen(ref object.Ref) *object.Live
	// Wrote and Deleted record the server's answers.
	Wrote(live *object.Live)
	Deleted(live *object.Live)
}

// NoCache sends every read to the API server.
type NoCache struct{}

func (NoCache) Watch(context.Context, object.Ref) (*object.Live, error) { return nil, nil }
func (NoCache) Peek(object.Ref) *object.Live                            { return nil }
func (NoCache) LastSeen(object.Ref) *object.Live                        { return nil }
func (NoCache) Wrote(*object.Live)                                      {}
func (NoCache) Deleted(*object.Live)                                    {}

// Mode says how much of a plan is carried out.
type Mode int

const (
	// Write does it all.
	Write Mode = iota
	// DryRun has the server try each apply, in all waves at once, and changes nothing.
	DryRun
	// Observe only reads.
	Observe
)

// Applier works on one parent's children for one pass.
type Applier struct {
	Client *cluster.Client
	Cache  Cache
	Policy plan.Policy
	Mode   Mode
	// Known is the inventory from before this pass added to it.
	Known inventory.Inventory
	// Ownership fills the field of plan.Seen that has that name.
	Ownership map[object.Ref]string
	// Reader serves wait-for.
	Reader condition.Reader
	// Confirm asks the API server whether the parent is still ours to work on. A child can be gone, or have lost its
	// marks, for a reason that the parent's cache has not shown yet: a deletion, or a move to another shard.
	Confirm func(context.Context) error
	// BeforeSecretChange, if set, must succeed before a write for which Outcome.ChangesSecret holds.
	BeforeSecretChange func(context.Context) error

	// rendered has the children that are being applied.
	rendered    []*plan.Child
	confirmOnce sync.Once
	confirmed   error
}

// Outcome is what happened to one child, or in a preview what would.
type Outcome struct {
	Ref object.Ref
	// Child is nil for one that is being removed.
	Child  *plan.Child
	Action plan.Action
	// Before and After are nil where there is no object.
	Before, After *object.Live
	// Ready also says what a held child waits for.
	Ready ready.Result
	// Completed and Ownership are to be remembered for the next plan.Seen.
	Completed, Ownership string
	// Poll says that no watch will tell when the wait is over.
	Poll bool
	Err  error
}

// Wrote reports whether the object changed.
func (o Outcome) Wrote() bool {
	return (o.Before == nil) != (o.After == nil) || o.Before != nil && o.Before.ResourceVersion != o.After.ResourceVersion
}

func (a *Applier) write() cluster.Write {
	return cluster.Write{Manager: a.Policy.Owner.FieldManager(), DryRun: a.Mode != Write, Lenient: true}
}

func (a *Applier) confirm(ctx context.Context) error {
	a.confirmOnce.Do(func() {
		if a.Mode == Write {
			a.confirmed = a.Confirm(ctx)
		}
	})
	return a.confirmed
}

func (a *Applier) get(ctx context.Context, r kinds.Resource, ref object.Ref) (*object.Live, error) {
	return a.Client.Get(ctx, r, ref.Namespace, ref.Name)
}

// each runs do for 0 to n-1, a few at a time.
func each(n int, do func(int)) {
	if n == 1 {
		do(0)
		return
	}
	var group errgroup.Group
	group.SetLimit(8)
	for i := range n {
		group.Go(func() error {
			do(i)
			return nil
		})
	}
	_ = group.Wait()
}

// runs splits a sorted list where the key changes.
func runs[T any, K comparable](list []T, key func(T) K) (groups [][]T) {
	for start, i := 0, 1; i <= len(list); i++ {
		if i == len(list) || key(list[i]) != key(list[start]) {
			groups, start = append(groups, list[start:i]), i
		}
	}
	return groups
}
