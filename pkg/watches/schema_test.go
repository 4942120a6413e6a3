package watches

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"k8s.io/kube-openapi/pkg/validation/spec"
	"k8s.io/kube-openapi/pkg/validation/strfmt"
	"k8s.io/kube-openapi/pkg/validation/validate"
)

func readSchema(t *testing.T) *spec.Schema {
	t.Helper()
	schema := &spec.Schema{}
	data, err := os.ReadFile("../../docs/watches.schema.json")
	if err == nil {
		err = json.Unmarshal(data, schema)
	}
	if err != nil {
		t.Fatal(err)
	}
	return schema
}

func TestSchemaHasTheLoadersKeysAndDefaults(t *testing.T) {
	properties := readSchema(t).Items.Schema.Properties
	if have, want := slices.Sorted(maps.Keys(properties)), slices.Sorted(maps.Keys(new(decoder).keys(&Watch{}))); !slices.Equal(have, want) {
		t.Fatalf("the schema has %v, and the loader %v", have, want)
	}
	loaded := func(entry map[string]any) Watch {
		text, _ := json.Marshal([]any{entry})
		file, err := load(t, string(text))
		if err != nil {
			t.Fatal(err)
		}
		file.Watches[0].Directory = ""
		return file.Watches[0]
	}
	entry := map[string]any{"resource": "pods", "directory": "d"}
	bare := loaded(entry)
	for key, property := range properties {
		if property.Description == "" {
			t.Errorf("%s has no description", key)
		}
		if property.Default != nil {
			entry[key] = property.Default
		}
	}
	if spelt := loaded(entry); !reflect.DeepEqual(spelt, bare) {
		t.Errorf("the schema's defaults give %+v, and the loader's %+v", spelt, bare)
	}
}

func TestSchemaAndLoaderAgree(t *testing.T) {
	schema := readSchema(t)
	values := []string{`null`, `true`, `0`, `1`, `1024`, `1025`, `1.5`, `{}`, `""`, `"d"`, `"*"`, `"a b"`, `"a_b"`, `"-a"`, `"90s"`, `"1h30m"`, `".5s"`, `"0s"`, `"10"`, `"1d"`,
		`"apps/v1/Deployment"`, `"deployments.v1.apps"`, `"` + strings.Repeat("a", 64) + `"`, `[]`, `["shop"]`, `["Shop"]`, `["*"]`, `["v1/Secret"]`, `["a b"]`, `[1]`}
	files := []string{`[]`, `{}`, `[1]`, `[{"resource": "pods"}]`, `[{"directory": "d"}]`, `[{"resource": "pods", "directory": "d", "other": 1}]`}
	for key := range schema.Items.Schema.Properties {
		for _, value := range values {
			// Whether a directory exists, or a selector parses, is beyond a schema.
			if (key == "directory" || key == "selector") && value[0] == '"' && value != `"d"` && value != `""` {
				continue
			}
			entry := map[string]json.RawMessage{"resource": []byte(`"pods"`), "directory": []byte(`"d"`)}
			entry[key] = []byte(value)
			text, _ := json.Marshal(entry)
			files = append(files, fmt.Sprintf("[%s]", text))
		}
	}
	for _, text := range files {
		var value any
		if err := json.Unmarshal([]byte(text), &value); err != nil {
			t.Fatal(err)
		}
		_, refused := load(t, text)
		if invalid := validate.AgainstSchema(schema, value, strfmt.Default); (invalid == nil) != (refused == nil) {
			t.Errorf("%s\nschema: %v\nloader: %v", text, invalid, refused)
		}
	}
}
