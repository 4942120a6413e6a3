package preview

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/jsonnet-controller/jsonnet-controller/internal/apply"
	"github.com/jsonnet-controller/jsonnet-controller/internal/inventory"
	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
	"github.com/jsonnet-controller/jsonnet-controller/internal/plan"
)

// takenOver shows the applier the shell controller's children with the owner label that the manager will add.
type takenOver struct {
	apply.NoCache
	children map[object.Ref]*object.Live
}

func (t takenOver) Watch(_ context.Context, ref object.Ref) (*object.Live, error) {
	return t.children[ref], nil
}

func (p *pass) assumeTakeOver(ctx context.Context, manifest plan.Manifest) error {
	listed, _ := inventory.DecodeShell(p.parent.Annotations[object.ShellManifest])
	if len(listed) == 0 {
		return nil
	}
	resource, err := p.Client.Kind(ctx, p.parent.Ref().GroupKind(), "")
	if err != nil || !p.Project.SucceedsShell(p.watch, resource) {
		return err
	}
	owner, taken := p.applier.Policy.Owner, takenOver{children: map[object.Ref]*object.Live{}}
	for _, l := range listed {
		c := manifest.Find(l.Ref, p.parent.Namespace)
		if c == nil || c.Unserved != nil {
			continue
		}
		var live *object.Live
		settled, err := p.applier.TakeOver(ctx, c, l)
		if settled {
			live, err = p.Client.Get(ctx, c.Resource, c.Ref.Namespace, c.Ref.Name)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", c.Ref, err)
		}
		if live != nil && !owner.Owns(live) {
			labels := map[string]string{object.OwnerLabel: owner.Label}
			maps.Copy(labels, live.Labels)
			live.Labels, taken.children[c.Ref] = labels, live
		}
	}
	p.applier.Cache = taken
	return nil
}

// withoutStale removes from value what kubectl applied and the template no longer renders. The manager makes those
// fields its own before it applies, which a dry run cannot be asked to do.
func withoutStale(value, applied, rendered any) any {
	switch value := value.(type) {
	case map[string]any:
		old, _ := applied.(map[string]any)
		now, _ := rendered.(map[string]any)
		for key := range old {
			if _, present := value[key]; !present {
				continue
			}
			value[key] = withoutStale(value[key], old[key], now[key])
			if _, kept := now[key]; !kept && !hasFields(value[key]) {
				delete(value, key)
			}
		}
	case []any:
		old, _ := applied.([]any)
		now, _ := rendered.([]any)
		kept := []any{}
		for _, item := range value {
			if was, is := sameItem(old, item), sameItem(now, item); was == nil || is != nil {
				kept = append(kept, withoutStale(item, was, is))
			}
		}
		return kept
	}
	return value
}

func hasFields(value any) bool {
	fields, _ := value.(map[string]any)
	return len(fields) > 0
}

// sameItem finds an item by the keys that built-in lists are merged on.
func sameItem(list []any, item any) any {
	identity := func(item any) any {
		fields, _ := item.(map[string]any)
		for _, key := range []string{"mountPath", "containerPort", "port", "name"} {
			if fields[key] != nil {
				return fields[key]
			}
		}
		return item
	}
	if i := slices.IndexFunc(list, func(other any) bool { return reflect.DeepEqual(identity(other), identity(item)) }); i >= 0 {
		return list[i]
	}
	return nil
}
