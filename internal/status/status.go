// Package status turns the result of a pass into the smallest patch of a parent's status.
package status

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
)

// Reason is why a parent is or is not ready. It is also the reason of an Event and a label of a metric.
type Reason string

// The reasons of the Ready condition.
const (
	Applied      Reason = "Applied"
	Progressing  Reason = "Progressing"
	Pending      Reason = "Pending"
	Suspended    Reason = "Suspended"
	Deleting     Reason = "Deleting"
	RenderFailed Reason = "RenderFailed"
	ApplyFailed  Reason = "ApplyFailed"
	Conflict     Reason = "Conflict"
	ChildFailed  Reason = "ChildFailed"
	PruneFailed  Reason = "PruneFailed"
	HookFailed   Reason = "HookFailed"
)

// Stalled reports whether someone has to act.
func (r Reason) Stalled() bool { return r == Conflict || strings.HasSuffix(string(r), "Failed") }

func (r Reason) reconciling() bool { return r == Progressing || r == Pending || r == Deleting }

// Report is what a pass has to say.
type Report struct {
	Reason  Reason
	Message string
	// Fields is the output of status.jsonnet. If it is nil, the fields from before stay.
	Fields map[string]any
	// SyncedAt is the sync-at value that was acted on, if any.
	SyncedAt string
}

// maxMessage is what an Event can hold.
const maxMessage = 1000

// Cut shortens a message to fit a condition or an Event.
func Cut(message string) string {
	if len(message) > maxMessage {
		message = message[:maxMessage-len("...")] + "..."
	}
	return strings.ToValidUTF8(message, "")
}

// Current returns the parent's Ready condition, and whether it is about the present generation.
func Current(parent *object.Live) (r Report, upToDate bool) {
	have := parent.Status()
	r.SyncedAt, _ = have["lastHandledSyncAt"].(string)
	conditions, _ := have["conditions"].([]any)
	if i := find(conditions, "Ready"); i >= 0 {
		condition := conditions[i].(map[string]any)
		reason, _ := condition["reason"].(string)
		r.Message, _ = condition["message"].(string)
		r.Reason = Reason(reason)
	}
	observed, _ := have["observedGeneration"].(int64)
	return r, r.Reason != "" && observed == parent.Generation
}

func find(conditions []any, kind string) int {
	return slices.IndexFunc(conditions, func(c any) bool {
		fields, _ := c.(map[string]any)
		return fields["type"] == kind
	})
}

// Patch returns a merge patch of the status, or nil if there is nothing to change. Manager's fields that the
// report no longer has are removed; other writers' fields and conditions stay.
func (r Report) Patch(parent *object.Live, manager string, now time.Time) map[string]any {
	have := parent.Status()
	want := maps.Clone(have)
	if r.Fields != nil {
		for _, key := range ownedFields(parent, manager) {
			delete(want, key)
		}
		maps.Copy(want, r.Fields)
	}
	if parent.Generation > 0 {
		want["observedGeneration"] = parent.Generation
	}
	if r.SyncedAt != "" {
		want["lastHandledSyncAt"] = r.SyncedAt
	}
	conditions, _ := have["conditions"].([]any)
	want["conditions"] = r.conditions(slices.Clone(conditions), parent.Generation, now)
	return difference(have, want)
}

func (r Report) conditions(list []any, generation int64, now time.Time) []any {
	for _, c := range []struct {
		kind  string
		holds bool
	}{{"Ready", r.Reason == Applied}, {"Reconciling", r.Reason.reconciling()}, {"Stalled", r.Reason.Stalled()}} {
		condition := map[string]any{"type": c.kind, "status": "False", "reason": string(r.Reason), "message": "", "lastTransitionTime": now.UTC().Format(time.RFC3339)}
		if c.holds {
			condition["status"] = "True"
		}
		if c.holds || c.kind == "Ready" {
			condition["message"] = Cut(r.Message)
		}
		if generation > 0 {
			condition["observedGeneration"] = generation
		}
		i := find(list, c.kind)
		if i < 0 {
			list = append(list, condition)
			continue
		}
		if old := list[i].(map[string]any); old["status"] == condition["status"] && old["lastTransitionTime"] != nil {
			condition["lastTransitionTime"] = old["lastTransitionTime"]
		}
		list[i] = condition
	}
	return list
}

// ownedFields lists what manager wrote from status.jsonnet.
func ownedFields(parent *object.Live, manager string) (keys []string) {
	for _, entry := range parent.ManagedFields {
		var owned struct {
			Status map[string]json.RawMessage `json:"f:status"`
		}
		if entry.Manager != manager || entry.Subresource != "status" || entry.FieldsV1 == nil || json.Unmarshal(entry.FieldsV1.GetRawBytes(), &owned) != nil {
			continue
		}
		for step := range owned.Status {
			if key, ok := strings.CutPrefix(step, "f:"); ok && !Reserved(key) {
				keys = append(keys, key)
			}
		}
	}
	return keys
}

// Reserved reports whether the controller writes a field itself.
func Reserved(key string) bool {
	return key == "conditions" || key == "observedGeneration" || key == "lastHandledSyncAt"
}

func difference(have, want map[string]any) map[string]any {
	patch := map[string]any{}
	for key := range have {
		if _, stays := want[key]; !stays {
			patch[key] = nil
		}
	}
	for key, value := range want {
		old, wasMap := have[key].(map[string]any)
		if fields, isMap := value.(map[string]any); wasMap && isMap {
			if nested := difference(old, fields); nested != nil {
				patch[key] = nested
			}
		} else if !reflect.DeepEqual(have[key], value) {
			patch[key] = value
		}
	}
	if len(patch) == 0 {
		return nil
	}
	return patch
}

// Dropped lists the fields of a patch that the stored status does not have: the CRD's schema lacks them.
func Dropped(patch map[string]any, stored *object.Live) []string {
	paths := dropped("status", patch, stored.Status())
	slices.Sort(paths)
	return slices.Compact(paths)
}

func dropped(path string, sent, stored any) (paths []string) {
	switch sent := sent.(type) {
	case map[string]any:
		fields, _ := stored.(map[string]any)
		for key, value := range sent {
			if kept, ok := fields[key]; ok {
				paths = append(paths, dropped(path+"."+key, value, kept)...)
			} else if value != nil && value != "" {
				paths = append(paths, path+"."+key)
			}
		}
	case []any:
		if items, _ := stored.([]any); len(items) == len(sent) {
			for i := range sent {
				paths = append(paths, dropped(path+"[]", sent[i], items[i])...)
			}
		}
	}
	return paths
}

// Fingerprint identifies the pairing of a report with the status that it led to. Where the server stores
// something other than what was sent, it shows that sending it again would change nothing.
func (r Report) Fingerprint(parent *object.Live) string {
	data, _ := json.Marshal([]any{r, parent.Generation})
	return object.Hash(string(data), string(parent.StatusJSON()))
}
