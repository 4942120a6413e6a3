package hook

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"regexp"
	"slices"

	yamlv3 "go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"
)

// edit is what a program did to its file.
type edit struct {
	// patch is the smallest merge patch that has the same effect.
	patch map[string]any
	// leftOut lists the paths that a merge patch keeps, though the file no longer has them.
	leftOut []string
}

func compare(given, edited []byte, wholeObject bool) (edit, error) {
	// Both sides go through the same parser, so that only the program's edits differ.
	before, err := decode(given, nil)
	if err != nil {
		return edit{}, err
	}
	after, err := decode(edited, before)
	if err != nil {
		return edit{}, err
	}
	uid, _, _ := unstructured.NestedFieldNoCopy(after, "metadata", "uid")
	if uid == nil {
		unstructured.RemoveNestedField(before, "metadata", "uid")
	}
	for _, serverOwned := range []string{
		"resourceVersion", "generation", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds", "managedFields",
	} {
		unstructured.RemoveNestedField(before, "metadata", serverOwned)
		unstructured.RemoveNestedField(after, "metadata", serverOwned)
	}
	var e edit
	e.patch = e.diff(before, after, wholeObject, "")
	if field := changedIdentity(e.patch); field != "" {
		return edit{}, fmt.Errorf("the hook changed or removed %s, which identifies the object: edit the file, and create other objects with kubectl", field)
	}
	return e, nil
}

func (e *edit) diff(before, after map[string]any, wholeObject bool, prefix string) map[string]any {
	patch := map[string]any{}
	for _, key := range slices.Sorted(maps.Keys(before)) {
		if _, kept := after[key]; kept || before[key] == nil {
			continue
		}
		if wholeObject {
			patch[key] = nil
		} else {
			e.leftOut = append(e.leftOut, prefix+key)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(after)) {
		oldMap, wasMap := before[key].(map[string]any)
		newMap, isMap := after[key].(map[string]any)
		switch {
		case isMap && (wasMap || before[key] == nil && len(newMap) > 0):
			if nested := e.diff(oldMap, newMap, wholeObject, prefix+key+"."); len(nested) > 0 {
				patch[key] = nested
			}
		case !reflect.DeepEqual(before[key], after[key]):
			patch[key] = after[key]
		}
	}
	return patch
}

func changedIdentity(patch map[string]any) string {
	for _, key := range []string{"apiVersion", "kind"} {
		if _, changed := patch[key]; changed {
			return key
		}
	}
	value, changed := patch["metadata"]
	metadata, isMap := value.(map[string]any)
	if changed && !isMap {
		return "metadata"
	}
	for _, key := range []string{"name", "namespace", "uid"} {
		if _, changed := metadata[key]; changed {
			return "metadata." + key
		}
	}
	return ""
}

// decode reads one object as kubectl would, but for the strings that keepStrings protects.
func decode(text []byte, original map[string]any) (map[string]any, error) {
	var roots []*yamlv3.Node
	for decoder := yamlv3.NewDecoder(bytes.NewReader(text)); ; {
		var document yamlv3.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, invalidYAML(err)
		}
		if root := document.Content[0]; root.ShortTag() != "!!null" {
			roots = append(roots, root)
		}
	}
	if len(roots) == 0 {
		return nil, errors.New("the hook left its object file empty: edit it in place, since redirecting a command's output to it empties it first")
	}
	if len(roots) > 1 || roots[0].Kind != yamlv3.MappingNode {
		return nil, errors.New("the hook must leave exactly one YAML object in its object file")
	}
	keepStrings(roots[0], original)
	text, err := yamlv3.Marshal(roots[0])
	if err == nil {
		text, err = yaml.YAMLToJSON(text)
	}
	var object map[string]any
	if err == nil {
		err = json.Unmarshal(text, &object)
	}
	if err != nil {
		return nil, errors.New("the hook left invalid YAML in its object file: a key or a value has no JSON form")
	}
	return object, nil
}

var (
	lineNumber = regexp.MustCompile(`^yaml: (line \d+):`)
	// Every YAML version reads these as something other than a string, so unquoting one is deliberate.
	literal = regexp.MustCompile(`^(|true|false|null|~|-?(0|[1-9]\d*)(\.\d+)?)$`)
)

// invalidYAML keeps only the line number, since the parser's message may quote the file.
func invalidYAML(err error) error {
	if match := lineNumber.FindStringSubmatch(err.Error()); match != nil {
		return fmt.Errorf("the hook left invalid YAML in its object file, near %s", match[1])
	}
	return errors.New("the hook left invalid YAML in its object file")
}

// keepStrings quotes again what a tool only passed through. YAML libraries disagree on which strings need quotes:
// yq writes y and 1e3 bare, and Kubernetes would read them back as true and 1000.
func keepStrings(node *yamlv3.Node, original any) {
	quote := func(n *yamlv3.Node) { n.Tag, n.Style = "!!str", yamlv3.DoubleQuotedStyle }
	switch node.Kind {
	case yamlv3.MappingNode:
		fields, _ := original.(map[string]any)
		for pair := range slices.Chunk(node.Content, 2) {
			if pair[0].Kind == yamlv3.ScalarNode && pair[0].ShortTag() != "!!merge" {
				quote(pair[0])
			}
			keepStrings(pair[1], fields[pair[0].Value])
		}
	case yamlv3.SequenceNode:
		items, _ := original.([]any)
		for i, item := range node.Content {
			var was any
			if i < len(items) {
				was = items[i]
			}
			keepStrings(item, was)
		}
	case yamlv3.ScalarNode:
		// Block scalars are quoted too, as that style alone is written back exactly whatever the text.
		if node.Style != 0 && node.Style&yamlv3.TaggedStyle == 0 || original == node.Value && !literal.MatchString(node.Value) {
			quote(node)
		}
	}
}
