package engine

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/jsonnet-controller/jsonnet-controller/internal/kubelib"
)

const (
	maxOutput = 64 << 20
	// MaxObjects is the most that one file may yield.
	MaxObjects = 5000

	pendingKey = "jsonnet-controller.io/pending"
)

// flatten finds the objects in a template's output. It runs in the worker, so that the manager never has to hold
// an output that is over the limits.
func flatten(text string) (Result, error) {
	var result Result
	value, err := decodeNumbers([]byte(text))
	if err == nil {
		err = result.collect(value, nil)
	}
	return result, err
}

func (r *Result) collect(value any, path []any) error {
	switch value := value.(type) {
	case nil:
		return nil
	case []any:
		for i, item := range value {
			if err := r.collect(item, append(path, i)); err != nil {
				return err
			}
		}
		return nil
	case map[string]any:
		return r.collectMap(value, path)
	case string:
		return misplaced(path, "a string")
	case bool:
		return misplaced(path, "a boolean")
	}
	return misplaced(path, "a number")
}

func (r *Result) collectMap(value map[string]any, path []any) error {
	if message, pending := value[pendingKey].(string); pending {
		r.Pending = append(r.Pending, message)
		return nil
	}
	kind, _ := value["kind"].(string)
	version, _ := value["apiVersion"].(string)
	meta, _ := value["metadata"].(map[string]any)
	_, named := meta["name"].(string)
	items, hasItems := value["items"].([]any)
	switch {
	case kind == "List" || strings.HasSuffix(kind, "List") && hasItems && !named:
		if !hasItems {
			return fmt.Errorf("%s is a List without an array of items", outputPath(path))
		}
		return r.collect(items, append(path, "items"))
	case kind != "" && version != "":
		if len(r.Objects) == MaxObjects {
			return fmt.Errorf("the output has more than %d objects, which is the limit for one parent", MaxObjects)
		}
		kubelib.Complete(value)
		data, err := json.Marshal(value)
		r.Objects = append(r.Objects, Output{Path: outputPath(path), JSON: data})
		return err
	case kind != "":
		return fmt.Errorf("%s is a %s without an apiVersion", outputPath(path), kind)
	case version != "" || named:
		return fmt.Errorf("%s is an object without a kind; it needs both apiVersion and kind", outputPath(path))
	}
	for _, key := range slices.Sorted(maps.Keys(value)) {
		if err := r.collect(value[key], append(path, key)); err != nil {
			return err
		}
	}
	return nil
}

func outputPath(path []any) string { return "output" + formatPath(path) }

// misplaced leaves the value out, since it could be a secret.
func misplaced(path []any, what string) error {
	return fmt.Errorf("%s is %s, not a Kubernetes object; yield objects, arrays or maps of them, or null, and use :: to hide helper fields", outputPath(path), what)
}
