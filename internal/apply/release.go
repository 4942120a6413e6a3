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

// shelter marks the Namespace and the CRD of a child that is being let go as never to be deleted, if they are
// children too. Once that child has left the inventory, nothing else would tell that deleting them destroys it.
func (a *Applier) shelter(ctx context.Context, r kinds.Resource, child object.Ref) error {
	crds := cluster.CRDs()
	for _, ref := range []object.Ref{{Kind: "Namespace", Name: child.Namespace}, {Group: crds.Group, Kind: crds.Kind, Name: r.Plural + "." + r.Group}} {
		if !a.Known.Has(ref) {
			continue
		}
		container, err := a.locate(ctx, ref)
		if err != nil {
			return err
		}
		if container == nil || !a.Policy.Owner.Owns(container) || container.Deleting() || a.Policy.Keeps(nil, container) {
			continue
		}
		resource, err := a.Client.Kind(ctx, ref.GroupKind(), "")
		if err == nil {
			// Under another name it counts as set by hand, which the template does not undo.
			write := cluster.Write{Manager: "shelter." + a.Policy.Owner.FieldManager()}
			_, err = a.Client.PatchMetadata(ctx, resource, container, map[string]any{"annotations": map[string]any{object.Prune: "false"}}, write)
		}
		if err != nil {
			return err
		}
	}
	return nil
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
	listed, err := inventory.Of(watch, parent)
	if errors.Is(err, inventory.ErrNewer) {
		return nil, err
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
