package source

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

func TestTextUndoesEveryWayOfSaving(t *testing.T) {
	const text = "title: Café 日本語 😀\nnext: line\n"
	for name, e := range map[string]encoding.Encoding{
		"UTF-8":             encoding.Nop,
		"UTF-8 with a BOM":  unicode.UTF8BOM,
		"UTF-16LE":          unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16BE":          unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
		"UTF-16LE, no mark": unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM),
		"UTF-16BE, no mark": unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM),
		"UTF-32LE":          utf32.UTF32(utf32.LittleEndian, utf32.UseBOM),
	} {
		for _, end := range []string{"\n", "\r\n"} {
			saved, err := e.NewEncoder().Bytes([]byte(strings.ReplaceAll(text, "\n", end)))
			if err != nil {
				t.Fatal(err)
			}
			if got, err := Text(saved); err != nil || string(got) != text {
				t.Errorf("%s %q: got %q, %v", name, end, got, err)
			}
			if again, err := SavedLike(saved, []byte(text)); err != nil || !bytes.Equal(again, saved) {
				t.Errorf("%s %q: saved again as %q, %v", name, end, again, err)
			}
		}
	}
}

const (
	yamlA = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: a\n"
	yamlB = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: b\n"
	jsonA = `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}}`
	jsonB = `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "\u0062"}}`
)

func TestDocumentsReadsEveryForm(t *testing.T) {
	const want = "[map[apiVersion:v1 kind:Pod metadata:map[name:a]] map[apiVersion:v1 kind:Pod metadata:map[name:b]]]"
	for name, text := range map[string]string{
		"stream":            yamlA + "---\n" + yamlB,
		"no last newline":   yamlA + "---\n" + strings.TrimSpace(yamlB),
		"empty documents":   "---\n---\n# nothing\n---\n" + yamlA + "--- # next\n\n---\nnull\n---\n" + yamlB + "---",
		"end markers":       yamlA + "...\n" + yamlB + "...\n",
		"directive":         "%YAML 1.2\n---\n" + yamlA + "---\n" + yamlB,
		"after the marker":  "--- " + jsonA + "\n--- " + jsonB,
		"JSON stream":       jsonA + jsonB,
		"JSON array":        "[" + jsonA + ",\n\t" + jsonB + "]",
		"JSON in YAML":      "---\n" + jsonA + "\n---\n" + jsonB + "\n...\n",
		"List":              "apiVersion: v1\nkind: List\nitems:\n- " + jsonA + "\n- " + jsonB,
		"empty List":        `{"apiVersion": "v1", "kind": "List", "items": null}` + jsonA + jsonB,
		"the server's list": `{"apiVersion": "v1", "kind": "PodList", "items": [{"metadata": {"name": "a"}}, {"metadata": {"name": "b"}}]}`,
		"merge keys":        "- &a " + jsonA + "\n- <<: *a\n  metadata: {name: b}\n",
	} {
		if got, err := Documents([]byte(text)); err != nil || fmt.Sprint(got) != want {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
}

func TestDocumentsNamesTheCause(t *testing.T) {
	for text, want := range map[string]string{
		yamlA + "---\n" + yamlB + "  a: b: c\n": "line 10: mapping values are not allowed",
		yamlA + yamlB:                           "put --- between two objects",
		"metadata:\n\tname: a\n":                "line 2: found character that cannot start any token; indent with spaces",
		"a:\u00a0b\nc: d\n":                     "no-break spaces",
		"```yaml\n" + yamlA + "```\n":           "Markdown",
		"// mine\n" + jsonA:                     "start comments with #",
		jsonA + "\n" + jsonB[:30]:               "line ",
		"name: caf\xe9\n":                       "line 1 is neither UTF-8 nor UTF-16",
		"\x7fELF\x02\x00\x00":                   "is not text",
		yamlA + "---\nname: b\n":                "document 2 is not a Kubernetes object",
		"just words":                            "document 1 is not a Kubernetes object",
	} {
		if got, err := Documents([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, %v; want an error with %q", text, got, err, want)
		}
	}
}

func TestReadAllStopsAtTheLimit(t *testing.T) {
	input := strings.NewReader(strings.Repeat("x", 3<<20))
	if _, err := ReadAll(input, 1<<20); err == nil || !strings.Contains(err.Error(), "1 MiB") || input.Len() < 1<<20 {
		t.Errorf("got %v, with %d bytes unread", err, input.Len())
	}
}
