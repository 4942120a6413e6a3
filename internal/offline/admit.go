package offline

import (
	"encoding/base64"
	"fmt"
	"maps"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
)

// admit makes those of the API server's changes to a new object that templates commonly rely on.
func admit(u *unstructured.Unstructured) error {
	ref := refOf(u.Object)
	if h := object.Hash(ref.Group, ref.Kind, ref.Namespace, ref.Name); u.GetUID() == "" {
		u.SetUID(types.UID(fmt.Sprintf("%s-%s-%s-%s-%s", h[:8], h[8:12], h[12:16], h[16:20], h[20:])))
	}
	switch {
	case ref.IsNamespace():
		labels := map[string]string{}
		maps.Copy(labels, u.GetLabels())
		labels["kubernetes.io/metadata.name"] = ref.Name
		u.SetLabels(labels)
	case ref.IsSecret():
		return admitSecret(u.Object)
	case u.GetGeneration() == 0:
		u.SetGeneration(1)
	}
	return nil
}

func admitSecret(secret map[string]any) error {
	if secret["type"] == nil {
		secret["type"] = "Opaque"
	}
	plain, _ := secret["stringData"].(map[string]any)
	delete(secret, "stringData")
	for key, value := range plain {
		text, isText := value.(string)
		if !isText {
			return fmt.Errorf("stringData[%q] is not a string; quote it", key)
		}
		data, _ := secret["data"].(map[string]any)
		if data == nil {
			data = map[string]any{}
		}
		data[key], secret["data"] = base64.StdEncoding.EncodeToString([]byte(text)), data
	}
	return nil
}
