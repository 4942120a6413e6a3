package scaffold

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func TestTheWatchesFileKeepsItsLayout(t *testing.T) {
	const old, added = `{"resource": "pods", "directory": "."}`, `{ "resource": "sites.example.com", "directory": "site" }`
	const addedFlow = `{resource: sites.example.com, directory: "site"}`
	const addedYAML = "- resource: sites.example.com\n  directory: \"site\"\n"
	wide := func(text string) string {
		text, _ = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(text, "\n", "\r\n"))
		return text
	}
	for before, after := range map[string]string{
		"[]":                                   "[\n  " + added + "\n]",
		"[ // none yet\n]\n":                   "[ // none yet\n  " + added + "\n]\n",
		"[" + old + "]":                        "[" + old + ", " + added + "]",
		"// Größe\n[\n\t" + old + " // a\n]\n": "// Größe\n[\n\t" + old + ", // a\n\t" + added + "\n]\n",
		"[\n  " + old + ",\n  // last\n]":      "[\n  " + old + ",\n  // last\n  " + added + ",\n]",
		wide("[\n  " + old + "\n]\n"):          wide("[\n  " + old + ",\n  " + added + "\n]\n"),
		"# mine\n- " + old:                     "# mine\n- " + old + "\n" + addedYAML,
		"---\n- " + old + "\n...\n":            "---\n- " + old + "\n" + addedYAML + "...\n",
		"  - " + old + "\n":                    "  - " + old + "\n  - resource: sites.example.com\n    directory: \"site\"\n",
		"[{resource: pods, directory: .}]\n":   "[" + addedFlow + ", {resource: pods, directory: .}]\n",
		"# mine\n[" + old + "]\n":              "# mine\n[" + addedFlow + ", " + old + "]\n",

		"[\n {\n    \"resource\": \"pods\",\n    \"directory\": \".\"\n }\n]": "[\n {\n    \"resource\": \"pods\",\n    \"directory\": \".\"\n },\n {\n    \"resource\": \"sites.example.com\",\n    \"directory\": \"site\"\n }\n]",
	} {
		path := filepath.Join(t.TempDir(), "watches.json")
		if err := os.WriteFile(path, []byte(before), 0o644); err != nil {
			t.Fatal(err)
		}
		_, err := Operator{Name: "Site.example.com", Watches: path}.Create(t.Context())
		if got, _ := os.ReadFile(path); err != nil || string(got) != after {
			t.Errorf("%q became\n%q (%v), want\n%q", before, got, err, after)
		}
	}
}
