package object

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unique"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	kjson "k8s.io/apimachinery/pkg/util/json"
)

// Live is an object as the API server returned it. Only its metadata is decoded: the rest stays JSON, which takes
// a tenth of the memory of a tree of maps. It is shared between goroutines and never changed.
type Live struct {
	metav1.TypeMeta
	metav1.ObjectMeta
	// body is a JSON object of the other top-level fields, but for status.
	body   []byte
	status []byte
}

// Decode parses an object.
func Decode(data []byte) (*Live, error) {
	l := &Live{}
	if !gjson.ValidBytes(data) {
		return l, errors.New("the answer is not JSON")
	}
	return l, l.UnmarshalJSON(data)
}

// FromContent converts a decoded object.
func FromContent(content map[string]any) (*Live, error) {
	data, err := json.Marshal(content)
	if err != nil {
		return nil, err
	}
	return Decode(data)
}

// UnmarshalJSON implements json.Unmarshaler. It runs twice for every write, on the answer and on its echo, so it
// splits the top level without decoding it.
func (l *Live) UnmarshalJSON(data []byte) (err error) {
	whole := gjson.ParseBytes(data)
	if !whole.IsObject() {
		return errors.New("the answer is not an object")
	}
	var fields []string
	whole.ForEach(func(name, value gjson.Result) bool {
		switch name.Str {
		case "apiVersion":
			l.APIVersion = unique.Make(value.Str).Value()
		case "kind":
			l.Kind = unique.Make(value.Str).Value()
		case "metadata":
			err = json.Unmarshal([]byte(value.Raw), &l.ObjectMeta)
		case "status":
			l.status = []byte(value.Raw)
		default:
			fields = append(fields, name.Raw+":"+value.Raw)
		}
		return err == nil
	})
	slices.Sort(fields)
	l.body = []byte("{" + strings.Join(fields, ",") + "}")
	return err
}

// DeepCopyObject implements runtime.Object. A Live is never changed, so it is its own copy.
func (l *Live) DeepCopyObject() runtime.Object { return l }

// Ref returns the object's identity.
func (l *Live) Ref() Ref {
	return Ref{Group: l.GroupVersionKind().Group, Kind: l.Kind, Namespace: l.Namespace, Name: l.Name}
}

// Deleting reports whether the object has a deletion timestamp.
func (l *Live) Deleting() bool { return l.DeletionTimestamp != nil }

// Revision returns the resource version as a number, or 0 from a server whose versions cannot be compared.
func (l *Live) Revision() uint64 {
	revision, _ := strconv.ParseUint(l.ResourceVersion, 10, 64)
	return revision
}

// ReadsAs reports whether two readings of an object are the same. A changed CRD makes them differ at one resource
// version, by its defaults.
func (l *Live) ReadsAs(other *Live) bool {
	return l.ResourceVersion == other.ResourceVersion && bytes.Equal(l.body, other.body) && bytes.Equal(l.status, other.status)
}

// Body returns a fresh copy of the fields other than apiVersion, kind, metadata and status.
func (l *Live) Body() map[string]any { return decodeMap(l.body) }

// Status returns a fresh copy of the status.
func (l *Live) Status() map[string]any { return decodeMap(l.status) }

// StatusJSON returns the status as the server sent it, or nil.
func (l *Live) StatusJSON() []byte { return l.status }

func decodeMap(data []byte) map[string]any {
	var content map[string]any
	if kjson.Unmarshal(data, &content) != nil || content == nil {
		return map[string]any{}
	}
	return content
}

// Unstructured returns a fresh copy of the whole object, without managedFields.
func (l *Live) Unstructured() *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: decodeMap(l.encode(l.ObjectMeta))}
}

// TemplateJSON returns the object as templates see it: without what changes on every write, and without the
// controller's marks, so that copying metadata to a child cannot loop.
func (l *Live) TemplateJSON() []byte {
	meta := l.visibleMeta()
	meta.ResourceVersion = ""
	return l.encode(meta)
}

// Intent changes when someone edits the object, and not when its status or the controller's marks change.
func (l *Live) Intent() string {
	meta := l.visibleMeta()
	marks, _ := json.Marshal([]any{meta.Labels, meta.Annotations, l.Annotations[Suspend], l.Annotations[SyncAt], l.Deleting()})
	return Hash(string(l.UID), string(l.body), string(marks))
}

func (l *Live) visibleMeta() metav1.ObjectMeta {
	meta := l.ObjectMeta
	meta.Labels, meta.Annotations = maps.Clone(meta.Labels), maps.Clone(meta.Annotations)
	maps.DeleteFunc(meta.Labels, func(key, _ string) bool { return IsMark(key) })
	maps.DeleteFunc(meta.Annotations, func(key, _ string) bool {
		return IsMark(key) || key == LastApplied || key == ShellManifest
	})
	meta.Finalizers = slices.DeleteFunc(slices.Clone(meta.Finalizers), IsMark)
	return meta
}

func (l *Live) encode(meta metav1.ObjectMeta) []byte {
	meta.ManagedFields = nil
	data, _ := json.Marshal(struct {
		metav1.TypeMeta
		Metadata metav1.ObjectMeta `json:"metadata"`
		Status   json.RawMessage   `json:"status,omitempty"`
	}{l.TypeMeta, meta, l.status})
	if len(l.body) <= len("{}") {
		return data
	}
	return append(append(data[:len(data)-1], ','), l.body[1:]...)
}

// Trimmed returns the object without the records of other writers' status, which nothing here reads and which
// are often most of its size.
func (l *Live) Trimmed() *Live {
	foreignStatus := func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Subresource == "status" && !strings.HasPrefix(entry.Manager, managerPrefix)
	}
	if !slices.ContainsFunc(l.ManagedFields, foreignStatus) {
		return l
	}
	trimmed := *l
	trimmed.ManagedFields = slices.DeleteFunc(slices.Clone(l.ManagedFields), foreignStatus)
	return &trimmed
}
