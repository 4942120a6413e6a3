package hook

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// writeBack sends the patch, in two parts if the status is a subresource, and records the outcome in result.
func (h Hook) writeBack(ctx context.Context, patch map[string]any, hasStatusSubresource bool, p Patcher, result *Result) error {
	type write struct {
		patch  map[string]any
		status bool
	}
	writes := []write{{patch: patch}}
	if status, changed := patch["status"]; changed && hasStatusSubresource {
		delete(patch, "status")
		writes = append(writes, write{patch: map[string]any{"status": status}, status: true})
	}
	releases := releases(result.Object, patch)
	if releases {
		// Afterwards there would be no object to take the status.
		slices.Reverse(writes)
	}
	for _, w := range writes {
		if len(w.patch) == 0 {
			continue
		}
		version := resourceVersion(result.Object)
		if version == "" {
			return errors.New("the hook's edit cannot be saved safely, because the object has no resourceVersion")
		}
		if err := unstructured.SetNestedField(w.patch, version, "metadata", "resourceVersion"); err != nil {
			return err
		}
		body, err := json.Marshal(w.patch)
		if err != nil {
			return err
		}
		saved, err := p.MergePatch(ctx, body, w.status)
		if err != nil {
			return h.refused(result.Object, err)
		}
		result.Gone = releases && !w.status
		result.Wrote = result.Wrote || result.Gone || resourceVersion(saved) != version
		result.Object = saved
	}
	return nil
}

// releases reports whether patch removes the last finalizer of an object that is being deleted.
func releases(object, patch map[string]any) bool {
	had, _, _ := unstructured.NestedStringSlice(object, "metadata", "finalizers")
	value, changed, _ := unstructured.NestedFieldNoCopy(patch, "metadata", "finalizers")
	left, _ := value.([]any)
	return deleting(object) && len(had) > 0 && changed && len(left) == 0
}

func resourceVersion(object map[string]any) string {
	version, _, _ := unstructured.NestedString(object, "metadata", "resourceVersion")
	return version
}

// refusal is an API error, for apierrors' predicates, whose text quotes no value.
type refusal struct {
	message string
	cause   error
}

func (r *refusal) Error() string { return r.message }
func (r *refusal) Unwrap() error { return r.cause }

// refused rewords an API error, because validation and admission messages repeat what they were sent.
func (h Hook) refused(object map[string]any, err error) error {
	var apiError apierrors.APIStatus
	if !errors.As(err, &apiError) {
		return fmt.Errorf("saving the hook's edit: %w", err)
	}
	status := apiError.Status()
	switch {
	case apierrors.IsConflict(err):
		return &refusal{"the object changed while the hook ran, so its edit was not saved", err}
	case apierrors.IsNotFound(err):
		return &refusal{"the object was deleted while the hook ran", err}
	case apierrors.IsForbidden(err) && strings.Contains(status.Message, "cannot patch resource"):
		return fmt.Errorf("saving the hook's edit: %w", err)
	}
	message := fmt.Sprintf("the API server refused the hook's edit (%d %s)", status.Code, status.Reason)
	if status.Details != nil {
		for _, cause := range status.Details.Causes {
			if cause.Field == "patch" {
				message += "; a value has the wrong type or encoding"
				// The server quotes the whole object before it gives the reason.
				if at := strings.LastIndex(status.Message, `}": `); at >= 0 {
					status.Message = status.Message[at+len(`}": `):]
				}
			} else if cause.Field != "" {
				message += fmt.Sprintf("; %s: %s", cause.Field, strings.TrimPrefix(string(cause.Type), "FieldValue"))
			}
		}
	}
	// The author needs the server's own words, and they can go wherever the hook's output goes.
	if h.Stderr != nil && object["kind"] != "Secret" {
		fmt.Fprintln(h.Stderr, "The API server refused the hook's edit:", status.Message[:min(len(status.Message), 4096)])
	}
	return &refusal{message, err}
}
