package crd

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
)

// Schema is one node of a CRD's schema. A nil one changes and refuses nothing.
type Schema map[string]any

func (s Schema) at(key string) Schema {
	node, _ := s[key].(map[string]any)
	return node
}

// field returns the schema of one of an object's fields, or nil.
func (s Schema) field(key string) Schema {
	if declared := s.at("properties").at(key); declared != nil {
		return declared
	}
	return s.at("additionalProperties")
}

// Schemas has no entry for a kind that none of the CRDs defines.
type Schemas map[schema.GroupVersionKind]Schema

// SchemasOf returns the schema of each version. Of two definitions of a kind, the first counts.
func SchemasOf(definitions []map[string]any) Schemas {
	all := Schemas{}
	for _, definition := range slices.Backward(definitions) {
		spec := Schema(definition).at("spec")
		versions, _ := spec["versions"].([]any)
		for _, entry := range versions {
			version, _ := entry.(map[string]any)
			kind := schema.GroupVersionKind{Group: fmt.Sprint(spec["group"]), Version: fmt.Sprint(version["name"]), Kind: fmt.Sprint(spec.at("names")["kind"])}
			all[kind] = Schema(version).at("schema").at("openAPIV3Schema")
		}
	}
	return all
}

// Conform prunes and defaults a custom resource as the API server does, and returns the paths of unknown fields.
func (s Schema) Conform(document map[string]any) (unknown []string) {
	if s != nil {
		s.object(document, "", true, &unknown)
	}
	return unknown
}

// Conformed returns a live object as the API server will serve it once these schemas are applied.
func (all Schemas) Conformed(live *object.Live) *object.Live { return all.rewrite(live, new([]string)) }

// Defaulted is Conformed without the pruning, for where the server may have newer schemas than these.
func (all Schemas) Defaulted(live *object.Live) *object.Live { return all.rewrite(live, nil) }

func (all Schemas) rewrite(live *object.Live, unknown *[]string) *object.Live {
	s := all[live.GroupVersionKind()]
	if s == nil {
		return live
	}
	content := live.Unstructured().Object
	s.object(content, "", true, unknown)
	rewritten, _ := object.FromContent(content) // All of it was decoded from JSON.
	return rewritten
}

// walk passes a list's x-kubernetes-preserve-unknown-fields on to its items as open.
func (s Schema) walk(value any, path string, open bool, unknown *[]string) {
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

// object leaves unknown fields in place if unknown is nil.
func (s Schema) object(fields map[string]any, prefix string, isResource bool, unknown *[]string) {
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
		case unknown != nil && s["x-kubernetes-preserve-unknown-fields"] != true && s["additionalProperties"] != true:
			*unknown = append(*unknown, prefix+key)
			delete(fields, key)
		}
	}
}
