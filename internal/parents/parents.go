// Package parents does what users ask of live parents. It goes by the marks on them, and so needs no watches file.
package parents

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/jsonnet-controller/jsonnet-controller/internal/apply"
	"github.com/jsonnet-controller/jsonnet-controller/internal/cluster"
	"github.com/jsonnet-controller/jsonnet-controller/internal/kinds"
	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
)

// fieldManager is outside the watches' own prefix, since these are the user's edits.
const fieldManager = "jsonnet-controller-cli"

// Parent is the address of one.
type Parent struct {
	Client   *cluster.Client
	Resource kinds.Resource
	Ref      object.Ref
}

// Get fails if the parent does not exist.
func (p Parent) Get(ctx context.Context) (*object.Live, error) {
	live, err := p.Client.Get(ctx, p.Resource, p.Ref.Namespace, p.Ref.Name)
	if live == nil && err == nil {
		err = p.missing()
	}
	return live, err
}

func (p Parent) missing() error {
	if p.Resource.Namespaced {
		return fmt.Errorf("%s does not exist; check the name, or pass -n", p.Ref)
	}
	return fmt.Errorf("%s does not exist; check the name", p.Ref)
}

// annotate removes the annotation if value is nil.
func (p Parent) annotate(ctx context.Context, key string, value any) (*object.Live, error) {
	patch := map[string]any{"metadata": map[string]any{"annotations": map[string]any{key: value}}}
	live, err := p.Client.Patch(ctx, p.Resource, p.Ref, types.MergePatchType, patch, cluster.Write{Manager: fieldManager})
	if apierrors.IsNotFound(err) {
		err = p.missing()
	}
	return live, err
}

// Suspend sets the suspend annotation.
func (p Parent) Suspend(ctx context.Context) error {
	_, err := p.annotate(ctx, object.Suspend, "true")
	return err
}

// Resume removes the suspend annotation.
func (p Parent) Resume(ctx context.Context) error {
	_, err := p.annotate(ctx, object.Suspend, nil)
	return err
}

// Suspended reports whether the manager leaves the parent alone.
func Suspended(live *object.Live) bool { return live.Annotations[object.Suspend] == "true" }

// Marks returns the names of the watches that have a finalizer or an inventory on the parent.
func Marks(live *object.Live) (watches []string) {
	for key := range live.Annotations {
		if name, ok := strings.CutPrefix(key, object.InventoryPrefix); ok {
			watches = append(watches, name)
		}
	}
	for _, finalizer := range live.Finalizers {
		if name, ok := strings.CutPrefix(finalizer, object.Prefix); ok {
			watches = append(watches, name)
		}
	}
	slices.Sort(watches)
	return slices.Compact(watches)
}

// Release removes the marks of one watch, or of all if only is empty, and returns the names of those that it found.
func (p Parent) Release(ctx context.Context, live *object.Live, only string) (released []string, err error) {
	for conflicts := 0; live != nil; {
		names := slices.DeleteFunc(Marks(live), func(name string) bool { return only != "" && name != only || slices.Contains(released, name) })
		if len(names) == 0 {
			break
		}
		if live, err = apply.Release(ctx, p.Client, p.Resource, live, names[0]); err == nil {
			released = append(released, names[0])
		} else if conflicts++; apierrors.IsConflict(err) && conflicts < 10 {
			live, err = p.Client.Get(ctx, p.Resource, p.Ref.Namespace, p.Ref.Name)
		}
		if err != nil {
			return released, fmt.Errorf("%s: %w", p.Ref, err)
		}
	}
	return released, nil
}
