package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/jsonnet-controller/jsonnet-controller/internal/cluster"
	"github.com/jsonnet-controller/jsonnet-controller/internal/inventory"
	"github.com/jsonnet-controller/jsonnet-controller/internal/kinds"
	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
	"github.com/jsonnet-controller/jsonnet-controller/internal/plan"
)

// LetGo takes our owner reference off every one of these children, so that they outlive the parent. It returns
// the outcomes, and an error if any child could still be collected.
func (a *Applier) LetGo(ctx context.Context, refs []object.Ref) ([]Outcome, error) {
	refs = slices.DeleteFunc(slices.Clone(refs), func(ref object.Ref) bool { return !a.Policy.Owner.MayReference(ref) })
	outcomes := a.Remove(ctx, a.Survey(ctx, refs, false), nil, plan.Release)
	for _, o := range outcomes {
		if o.Err != nil {
			return outcomes, fmt.Errorf("letting go of %s: %w", o.Ref, o.Err)
		}
	}
	return outcomes, nil
}

// Marked reports whether a parent has one watch's finalizer or inventory.
func Marked(owner object.Owner, parent *object.Live) bool {
	_, listed := parent.Annotations[owner.InventoryKey()]
	return listed || slices.Contains(parent.Finalizers, owner.Finalizer())
}

// Release lets a parent's children go and then removes one watch's finalizer and inventory. It deletes nothing.
// It fails with a conflict if parent is not the latest version, and returns nil if the parent is gone.
func Release(ctx context.Context, client *cluster.Client, r kinds.Resource, parent *object.Live, watch string) (*object.Live, error) {
	owner := object.OwnerOf(watch, parent)
	listed, err := inventory.Decode(parent.Annotations[owner.InventoryKey()])
	if errors.Is(err, inventory.ErrNewer) {
		return nil, fmt.Errorf("the inventory %w", err)
	}
	a := &Applier{Client: client, Cache: NoCache{}, Policy: plan.Policy{Owner: owner}}
	if _, err := a.LetGo(ctx, listed.Refs()); err != nil {
		return nil, err
	}
	released, err := client.PatchMetadata(ctx, r, parent, map[string]any{
		"finalizers":  slices.DeleteFunc(slices.Clone(parent.Finalizers), func(f string) bool { return f == owner.Finalizer() }),
		"annotations": map[string]any{owner.InventoryKey(): nil},
	}, a.write())
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return released, err
}
