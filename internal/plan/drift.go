package plan

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
)

// fieldSet is managedFields' tree of "f:name", "k:{keys}" and "v:value" entries.
type fieldSet map[string]fieldSet

func decodeFields(entry metav1.ManagedFieldsEntry) (set fieldSet) {
	if entry.FieldsV1 != nil {
		_ = json.Unmarshal(entry.FieldsV1.GetRawBytes(), &set)
	}
	return set
}

func appliedBy(manager string, live *object.Live) int {
	return slices.IndexFunc(live.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == manager && entry.Operation == metav1.ManagedFieldsOperationApply && entry.Subresource == ""
	})
}

// Ownership changes whenever a field enters or leaves what manager has applied.
func Ownership(manager string, live *object.Live) string {
	if i := appliedBy(manager, live); i >= 0 && live.ManagedFields[i].FieldsV1 != nil {
		return object.Hash(live.ManagedFields[i].FieldsV1.GetRawString())
	}
	return "none"
}

// Covers reports whether manager still owns every field of content on live. The server takes a field from us when
// someone edits or removes it, so this finds drift with no schema, no dry run and no memory, and is not fooled by
// the server's own rewriting, such as 0.5 to "500m".
func Covers(manager string, content map[string]any, live *object.Live) bool {
	ours := appliedBy(manager, live)
	if ours < 0 {
		return false
	}
	w := walk{
		live: sync.OnceValue(func() map[string]any { return live.Unstructured().Object }),
		others: sync.OnceValue(func() (sets []fieldSet) {
			for i, entry := range live.ManagedFields {
				if i != ours {
					sets = append(sets, decodeFields(entry))
				}
			}
			return sets
		}),
	}
	// The server does not track an object's identity.
	content = without(without(content, "apiVersion"), "kind")
	meta := edit(content, "metadata")
	delete(meta, "name")
	delete(meta, "namespace")
	return w.fields(content, decodeFields(live.ManagedFields[ours]), nil)
}

// walk decodes the live object and other managers' fields only for the rare cases that need them.
type walk struct {
	live   func() map[string]any
	others func() []fieldSet
}

func (w walk) fields(want map[string]any, owned fieldSet, path []string) bool {
	for key, value := range want {
		step := "f:" + key
		if set, ok := owned[step]; ok && !w.value(value, set, append(path, step)) || !ok && !w.vacuous(value, append(path, step)) {
			return false
		}
	}
	return true
}

func (w walk) value(want any, owned fieldSet, path []string) bool {
	switch want := want.(type) {
	case map[string]any:
		if len(owned) == 0 {
			return w.wholeMap(want, path)
		}
		return w.fields(want, owned, path)
	case []any:
		return len(owned) == 0 || w.items(want, owned, path)
	}
	return true
}

// vacuous reports whether a value that we do not own asks for nothing. An empty list does ask for something if
// it is atomic, which shows in someone else owning it whole.
func (w walk) vacuous(want any, path []string) bool {
	switch want := want.(type) {
	case nil:
		return true
	case map[string]any:
		return w.fields(want, nil, path)
	case []any:
		filled, _ := follow(w.live(), path).([]any)
		return len(want) == 0 && (len(filled) == 0 || !w.othersOwn(path, func(set fieldSet) bool { return len(set) == 0 }))
	}
	return false
}

// wholeMap judges a map that we own without any of its keys. It is either atomic, or has lost them all.
func (w walk) wholeMap(want map[string]any, path []string) bool {
	for key, value := range want {
		if isZero(value) {
			continue
		}
		have, _ := follow(w.live(), path).(map[string]any)
		if _, ok := have[key]; !ok || w.othersOwn(append(path, "f:"+key), func(fieldSet) bool { return true }) {
			return false
		}
	}
	return true
}

func isZero(value any) bool {
	v := reflect.ValueOf(value)
	return value == nil || v.IsZero() || (v.Kind() == reflect.Map || v.Kind() == reflect.Slice) && v.Len() == 0
}

func (w walk) othersOwn(path []string, accept func(fieldSet) bool) bool {
	return slices.ContainsFunc(w.others(), func(set fieldSet) bool {
		for _, step := range path {
			var ok bool
			if set, ok = set[step]; !ok {
				return false
			}
		}
		return accept(set)
	})
}

// items matches a list's items to their entries, by key or by value.
func (w walk) items(want []any, owned fieldSet, path []string) bool {
	keys := map[string]any{}
	for step := range owned {
		if key, ok := decodeStep(step); ok {
			keys[step] = key
		}
	}
	// Two ports can differ in nothing but a defaulted protocol, so each entry serves one item.
	used := map[string]bool{}
	for _, defaulted := range []bool{false, true} {
		want = slices.DeleteFunc(slices.Clone(want), func(item any) bool {
			for step, key := range keys {
				if !used[step] && hasKey(item, key, defaulted) && w.value(item, owned[step], append(path, step)) {
					used[step] = true
					return true
				}
			}
			return false
		})
	}
	return !slices.ContainsFunc(want, func(item any) bool { return item != nil })
}

func decodeStep(step string) (key any, ok bool) {
	if !strings.HasPrefix(step, "k:") && !strings.HasPrefix(step, "v:") {
		return nil, false
	}
	ok = kjson.Unmarshal([]byte(step[2:]), &key) == nil
	return key, ok
}

// hasKey accepts, if defaulted is set, an item that leaves a part of the key to the server.
func hasKey(item, key any, defaulted bool) bool {
	parts, keyed := key.(map[string]any)
	fields, isMap := item.(map[string]any)
	if !keyed || !isMap {
		return reflect.DeepEqual(item, key)
	}
	for name, part := range parts {
		if !reflect.DeepEqual(fields[name], part) && (!defaulted || fields[name] != nil) {
			return false
		}
	}
	return true
}

// follow returns the value at a managedFields path, or nil.
func follow(value any, path []string) any {
	for _, step := range path {
		if key, isItem := decodeStep(step); isItem {
			items, _ := value.([]any)
			i := slices.IndexFunc(items, func(item any) bool { return hasKey(item, key, false) })
			if i < 0 {
				return nil
			}
			value = items[i]
		} else {
			fields, _ := value.(map[string]any)
			value = fields[strings.TrimPrefix(step, "f:")]
		}
	}
	return value
}
