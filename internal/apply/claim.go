package apply

import (
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/csaupgrade"

	"github.com/jsonnet-controller/jsonnet-controller/internal/inventory"
	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
	"github.com/jsonnet-controller/jsonnet-controller/internal/plan"
)

// checkClaim refuses to touch an object that is not ours, unless it may be adopted and nobody holds it.
func (a *Applier) checkClaim(ctx context.Context, o *Outcome) error {
	if o.Action != plan.Conflict && o.Action != plan.Adopted {
		return nil
	}
	watch, parent, addressed := object.ParseAddress(o.Before.Annotations[object.Parent])
	if addressed && o.Before.Labels[object.OwnerLabel] != "" {
		held, err := a.holds(ctx, watch, parent, o.Before)
		if err != nil && o.Action == plan.Adopted {
			return fmt.Errorf("cannot tell whether %s still holds it: %w", parent, err)
		}
		if held {
			o.Action = plan.Conflict
			return fmt.Errorf("it belongs to %s (watch %s); render another name", parent, watch)
		}
	}
	switch {
	case o.Action == plan.Adopted:
		return nil
	case o.Before.Deleting():
		return errors.New("an object of that name that is not this parent's is still being deleted")
	}
	return fmt.Errorf(`it exists and is not this parent's; delete it, render another name, or take it over with the annotation %s: "true"`, object.Adopt)
}

// holds reports whether another parent exists, owns child and lists it.
func (a *Applier) holds(ctx context.Context, watch string, ref object.Ref, child *object.Live) (bool, error) {
	parent, err := a.locate(ctx, ref)
	if parent == nil {
		return false, err
	}
	owner := object.OwnerOf(watch, parent)
	listed, err := inventory.Of(watch, parent)
	if err != nil {
		// Its inventory is lost or unreadable for now, and only its own watch can rebuild that.
		_, annotated := parent.Annotations[owner.InventoryKey()]
		return owner.Owns(child) && (annotated || owner.ReferencedBy(child)), nil
	}
	return owner.Owns(child) && listed.Has(child.Ref()), nil
}

// TakeOver makes a child of the shell-script controller ours, if the live object bears out what that controller
// listed. It reports whether the child is ours or does not exist. The child must be in the inventory already.
func (a *Applier) TakeOver(ctx context.Context, c *plan.Child, listed inventory.Listed) (settled bool, err error) {
	live, err := a.get(ctx, c.Resource, c.Ref)
	switch {
	case err != nil:
		return false, err
	case live == nil || a.Policy.Owner.Owns(live):
		return true, nil
	case live.Labels[object.OwnerLabel] != "" || !listed.Agrees(live):
		return false, nil
	case a.Mode != Write:
		return true, nil
	}
	// kubectl's fields become ours, so that dropping one from the template removes it. That goes for its
	// last-applied annotation too.
	upgraded := &metav1.PartialObjectMetadata{ObjectMeta: *live.DeepCopy()}
	if err := csaupgrade.UpgradeManagedFields(upgraded, sets.New("kubectl-client-side-apply", "kubectl"), a.Policy.Owner.FieldManager()); err != nil {
		return false, err
	}
	body := map[string]any{"metadata": map[string]any{}}
	a.Policy.Label(body)
	patch := body["metadata"].(map[string]any)
	patch["managedFields"] = upgraded.ManagedFields
	if live, err = a.Client.PatchMetadata(ctx, c.Resource, live, patch, a.write()); err == nil {
		a.Cache.Wrote(live)
	}
	return err == nil, err
}
