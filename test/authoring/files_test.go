package authoring_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/jsonnet-controller/jsonnet-controller/internal/source"
	"github.com/jsonnet-controller/jsonnet-controller/internal/testenv"
)

func TestFilesAsPeopleSaveThem(t *testing.T) {
	files := map[string]string{
		"watches.json":               "// Größe\n[\n  {\"resource\": \"probes\", \"directory\": \"café\"}\n]\n",
		"café/crd.yaml":              probeCRD,
		"café/manifest.jsonnet":      "local c = import 'controller.libsonnet';\n{\n  apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: c.name },\n  data: { spec: c.spec.free + c.spec.maybe, text: |||\n    héllo\n  |||, imported: import 'word.libsonnet' },\n}\n",
		"lib/word.libsonnet":         "'мир'\n",
		"café/tests/a.yaml":          "apiVersion: defaults.example.com/v1\nkind: Probe\nmetadata:\n  name: a\nspec:\n  free: 日本語😀\n",
		"café/tests/a.expected.yaml": "children:\n- apiVersion: v1\n  kind: ConfigMap\n  metadata: {name: a, namespace: default}\n  data:\n    text: |\n      héllo\n    spec: 日本語😀m\n    imported: мир\n",
	}
	crlf := func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") }
	for name, save := range map[string]func(string) string{
		"plain":           func(text string) string { return text },
		"BOM":             func(text string) string { return "\uFEFF" + text },
		"CRLF":            crlf,
		"no last newline": strings.TrimSpace,
		"UTF-16": func(text string) string {
			text, _ = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf(text))
			return text
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			for path, text := range files {
				testenv.WriteFiles(t, dir, map[string]string{path: save(text)})
			}
			if p := testenv.Start(t, env.Command(t, "jsonnet-controller", "test", "--watches", filepath.Join(dir, "watches.json"))); p.Wait() != 0 {
				t.Error("the fixture failed")
			}
		})
	}
}

func TestOversizedInputIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "big.yaml")
	testenv.Must(t, os.WriteFile(path, nil, 0o644))
	testenv.Must(t, os.Truncate(path, source.MaxInput+1))
	for _, arg := range []string{path, "-"} {
		file, err := os.Open(path)
		testenv.Must(t, err)
		defer file.Close()
		cmd := env.Command(t, "jsonnet-controller", "render", arg)
		cmd.Dir, cmd.Stdin = env.Root, file
		if p := testenv.Start(t, cmd); p.Wait() != 1 || !strings.Contains(p.Stderr(), "is larger than the limit of 64 MiB") {
			t.Errorf("render %s was not refused for its size", arg)
		}
	}
}
