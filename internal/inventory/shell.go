package inventory

import (
	"encoding/json"
	"reflect"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
	"github.com/jsonnet-controller/jsonnet-controller/internal/source"
)

// Listed is an object in the annotation of the shell-script controller, which kept the whole manifest there.
type Listed struct {
	// Ref has the namespace that the document has, which is often none.
	Ref      object.Ref
	document *unstructured.Unstructured
}

// DecodeShell reads that annotation. Its errors never quote it, because it may hold Secrets.
func DecodeShell(text string) (listed []Listed, ok bool) {
	if !source.IsJSON([]byte(text)) {
		return nil, false
	}
	documents, err := source.Documents([]byte(text))
	for _, content := range documents {
		u := &unstructured.Unstructured{Object: content}
		kind := u.GroupVersionKind()
		listed = append(listed, Listed{object.Ref{Group: kind.Group, Kind: kind.Kind, Namespace: u.GetNamespace(), Name: u.GetName()}, u})
	}
	return listed, err == nil
}

// Agrees reports whether kubectl last applied exactly the listed document to live. The annotation is untrusted,
// and this is the evidence that the shell controller made the object.
func (l Listed) Agrees(live *object.Live) bool {
	var applied map[string]any
	if kjson.Unmarshal([]byte(live.Annotations[object.LastApplied]), &applied) != nil || applied == nil {
		return false
	}
	return reflect.DeepEqual(normalized(applied), normalized(l.document.DeepCopy().Object))
}

// normalized removes what kubectl adds to a document, and the difference between 1 and 1.0.
func normalized(content map[string]any) (result any) {
	if meta, ok := content["metadata"].(map[string]any); ok {
		delete(meta, "namespace")
		if annotations, _ := meta["annotations"].(map[string]any); len(annotations) == 0 {
			delete(meta, "annotations")
		}
	}
	data, _ := json.Marshal(content)
	_ = json.Unmarshal(data, &result)
	return result
}
