package source

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	goyaml "go.yaml.in/yaml/v3"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"
)

// Documents returns the Kubernetes objects in a YAML or JSON stream, as kubectl would read them. Empty documents
// are skipped and Lists are unpacked.
func Documents(data []byte) ([]map[string]any, error) {
	values, err := Values(data)
	if err != nil {
		return nil, err
	}
	var objects []map[string]any
	for i, value := range values {
		if objects, err = appendObjects(objects, value); err != nil {
			return nil, fmt.Errorf("document %d %w", i+1, err)
		}
	}
	return objects, nil
}

// IsJSON reports whether every document of a stream is JSON. Check untrusted text with it first: YAML's aliases
// let a few kilobytes stand for gigabytes.
func IsJSON(data []byte) bool {
	text, err := Text(data)
	return err == nil && !slices.ContainsFunc(split(text), func(d document) bool {
		_, ok := jsonStream(d.text)
		return !ok
	})
}

// Values returns the documents of a YAML or JSON stream that are not empty, whatever they hold.
func Values(data []byte) ([]any, error) {
	text, err := Text(data)
	if err != nil {
		return nil, err
	}
	var values []any
	for _, d := range split(text) {
		found, ok := jsonStream(d.text)
		if !ok {
			value, err := d.yaml()
			if err != nil {
				return nil, err
			}
			found = []any{value}
		}
		for _, value := range found {
			if value != nil {
				values = append(values, value)
			}
		}
	}
	return values, nil
}

// document is the text between two markers, and how many lines of the file come before it.
type document struct {
	text   []byte
	offset int
}

// split cuts at "---" and "...", which YAML allows nowhere else at the start of a line.
func split(text []byte) (documents []document) {
	start, at, line, offset := 0, 0, 0, 0
	for content := range bytes.Lines(text) {
		marker := (bytes.HasPrefix(content, []byte("---")) || bytes.HasPrefix(content, []byte("..."))) &&
			(len(content) == 3 || strings.ContainsRune(" \t\n", rune(content[3])))
		if marker || bytes.HasPrefix(content, []byte("%YAML ")) {
			documents = append(documents, document{text[start:at], offset})
			if start, offset = at+3, line; !marker {
				start = at + len(bytes.TrimSuffix(content, []byte("\n")))
			}
		}
		at, line = at+len(content), line+1
	}
	return append(documents, document{text[start:], offset})
}

func jsonStream(text []byte) (values []any, ok bool) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	for {
		var raw json.RawMessage
		var value any
		if err := decoder.Decode(&raw); err != nil {
			return values, errors.Is(err, io.EOF)
		}
		if kjson.Unmarshal(raw, &value) != nil {
			return nil, false
		}
		values = append(values, value)
	}
}

func (d document) yaml() (value any, err error) {
	data, err := toJSON(d.text)
	if err == nil {
		err = kjson.Unmarshal(data, &value)
		return value, err
	}
	// Once more behind blank lines, so that the message counts from the top of the file.
	if _, placed := toJSON(append(bytes.Repeat([]byte("\n"), d.offset), d.text...)); placed != nil {
		err = placed
	}
	message := strings.TrimPrefix(strings.TrimPrefix(err.Error(), "yaml: "), "unmarshal errors:\n  ")
	trimmed := bytes.TrimSpace(d.text)
	switch hint := Hint(d.text); {
	case strings.Contains(message, "already defined"):
		message += "; remove one, or put --- between two objects"
	case hint != "":
		message += hint
	case bytes.HasPrefix(trimmed, []byte("//")) || bytes.HasPrefix(trimmed, []byte("{")) && bytes.Contains(trimmed, []byte("// ")):
		message += "; start comments with #, not //"
	case !bytes.HasPrefix(trimmed, []byte("{")) && bytes.Contains(d.text, []byte("\n\t")):
		message += "; indent with spaces, not tabs"
	}
	return nil, errors.New(message)
}

// toJSON converts as kubectl does, by YAML 1.1. That parser stops quietly after one value, and its strict mode takes
// overriding a merged key for a repeat, so a newer one checks the syntax first.
func toJSON(text []byte) ([]byte, error) {
	decoder := goyaml.NewDecoder(bytes.NewReader(text))
	for {
		var checked any
		if err := decoder.Decode(&checked); errors.Is(err, io.EOF) {
			return yaml.YAMLToJSON(text)
		} else if err != nil {
			return nil, err
		}
	}
}

func appendObjects(objects []map[string]any, value any) ([]map[string]any, error) {
	var items []any
	switch value := value.(type) {
	case nil:
	case []any:
		items = value
	case map[string]any:
		kind, _ := value["kind"].(string)
		if version, _ := value["apiVersion"].(string); version == "" || kind == "" {
			return nil, errors.New("is not a Kubernetes object: it needs apiVersion and kind")
		}
		var isList bool
		if items, isList = value["items"].([]any); kind != "List" && (!isList || !strings.HasSuffix(kind, "List")) {
			return append(objects, value), nil
		}
		for _, item := range items {
			// The API server leaves the type off the items of a list such as a PodList.
			if fields, ok := item.(map[string]any); ok && kind != "List" && fields["kind"] == nil && fields["apiVersion"] == nil {
				fields["apiVersion"], fields["kind"] = value["apiVersion"], strings.TrimSuffix(kind, "List")
			}
		}
	default:
		return nil, errors.New("is not a Kubernetes object: it needs apiVersion and kind")
	}
	for _, item := range items {
		var err error
		if objects, err = appendObjects(objects, item); err != nil {
			return nil, err
		}
	}
	return objects, nil
}
