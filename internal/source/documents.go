package source

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	kjson "k8s.io/apimachinery/pkg/util/json"
	kyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"
)

// Documents returns the Kubernetes objects in a YAML or JSON stream, as kubectl would read them. Empty documents
// are skipped and Lists are unpacked.
func Documents(data []byte) ([]map[string]any, error) {
	text, err := Text(data)
	if err != nil {
		return nil, err
	}
	values, ok := jsonStream(text)
	if !ok {
		if values, err = yamlStream(text); err != nil {
			return nil, err
		}
	}
	var objects []map[string]any
	for i, value := range values {
		if objects, err = appendObjects(objects, value); err != nil {
			return nil, fmt.Errorf("document %d %w", i+1, err)
		}
	}
	return objects, nil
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

func yamlStream(text []byte) ([]any, error) {
	var values []any
	reader := kyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(text)))
	for {
		document, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return values, nil
		}
		var value any
		if err == nil {
			document, err = yaml.YAMLToJSONStrict(document)
		}
		if err == nil {
			err = kjson.Unmarshal(document, &value)
		}
		if err != nil {
			return nil, fmt.Errorf("document %d: %w", len(values)+1, err)
		}
		values = append(values, value)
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
