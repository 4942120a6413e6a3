package offline

import (
	"encoding/base64"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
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

// structural is one node of a CRD's schema.
type structural map[string]any

func (s structural) at(key string) structural {
	node, _ := s[key].(map[string]any)
	return node
}

// field returns the schema of one of an object's fields, or nil.
func (s structural) field(key string) structural {
	if declared := s.at("properties").at(key); declared != nil {
		return declared
	}
	return s.at("additionalProperties")
}

// schemaOf returns nil for a kind that none of the CRDs defines.
func schemaOf(crds []map[string]any, kind schema.GroupVersionKind) structural {
	for _, crd := range crds {
		spec := structural(crd).at("spec")
		if spec["group"] != kind.Group || spec.at("names")["kind"] != kind.Kind {
			continue
		}
		versions, _ := spec["versions"].([]any)
		for _, entry := range versions {
			if version, _ := entry.(map[string]any); version["name"] == kind.Version {
				return structural(version).at("schema").at("openAPIV3Schema")
			}
		}
	}
	return nil
}

// conform prunes and defaults a custom resource as the API server does, and returns the paths of unknown fields.
func conform(document map[string]any, s structural) (unknown []string) {
	if s != nil {
		s.object(document, "", true, &unknown)
	}
	return unknown
}

// walk passes a list's x-kubernetes-preserve-unknown-fields on to its items as open.
func (s structural) walk(value any, path string, open bool, unknown *[]string) {
	if open && s["x-kubernetes-preserve-unknown-fields"] != true {
		s = maps.Clone(s)
		s["x-kubernetes-preserve-unknown-fields"] = true
	}
	switch value := value.(type) {
	case map[string]any:
		s.object(value, path+".", s["x-kubernetes-embedded-resource"] == true, unknown)
	case []any:
		items := s.at("items")
		for i := 0; i < len(value) && items != nil; i++ {
			if value[i] == nil && items["nullable"] != true {
				value[i] = runtime.DeepCopyJSONValue(items["default"])
			}
			items.walk(value[i], fmt.Sprintf("%s[%d]", path, i), s["x-kubernetes-preserve-unknown-fields"] == true, unknown)
		}
	}
}

func (s structural) object(fields map[string]any, prefix string, isResource bool, unknown *[]string) {
	properties := s.at("properties")
	for key := range properties {
		if _, set := fields[key]; !set && properties.at(key)["default"] != nil {
			fields[key] = runtime.DeepCopyJSONValue(properties.at(key)["default"])
		}
	}
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		field := s.field(key)
		if fields[key] == nil && field != nil && field["nullable"] != true {
			if fields[key] = runtime.DeepCopyJSONValue(field["default"]); fields[key] == nil {
				delete(fields, key)
			}
		}
		switch {
		case isResource && (key == "apiVersion" || key == "kind" || key == "metadata"):
		case field != nil:
			field.walk(fields[key], prefix+key, false, unknown)
		case s["x-kubernetes-preserve-unknown-fields"] != true && s["additionalProperties"] != true:
			*unknown = append(*unknown, prefix+key)
			delete(fields, key)
		}
	}
}

// Defaulted returns a live object as the API server will serve it once the project's CRD files are applied.
func (p *Project) Defaulted(live *object.Live) (*object.Live, error) {
	s := schemaOf(p.CRDs, live.GroupVersionKind())
	if s == nil {
		return live, nil
	}
	content := live.Unstructured().Object
	conform(content, s)
	return object.FromContent(content)
}
