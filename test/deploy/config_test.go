package deploy_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jsonnet-controller/jsonnet-controller/internal/testenv"
)

func TestTheNamespaceIsSetInOnePlace(t *testing.T) {
	w := newWorkspace(t)
	w.use(notes("shop"))
	edit := func(file, old, replacement string) {
		content, err := os.ReadFile(filepath.Join(w.config, file))
		testenv.Must(t, err)
		testenv.WriteFiles(t, w.config, map[string]string{file: strings.Replace(string(content), old, replacement, 1)})
	}
	edit("default/namespace.yaml", "jsonnet-controller-system", "operators")
	edit("default/kustomization.yaml", "# - ../prometheus", "- ../prometheus")
	w.build("make manifests")
	for _, overlay := range []string{"default", "shards"} {
		rendered := kubectl(t, "default", "kustomize "+filepath.Join(w.config, overlay))
		for text, want := range map[string]int{"jsonnet-controller-system": 0, "\n  name: operators\n": 1, "\n  namespace: shop\n": 2, "\nkind: PrometheusRule\n": 1} {
			if got := strings.Count(rendered, text); got != want {
				t.Errorf("config/%s has %q %d times, want %d", overlay, text, got, want)
			}
		}
	}
}

func TestTemplatesThatAPodCouldNotUseAreRefused(t *testing.T) {
	for message, files := range map[string]map[string]string{
		"TEMPLATES=image":         {"note/manifest.jsonnet": "importstr 'large.txt'", "note/large.txt": strings.Repeat("x", 1<<20)},
		"fix it before deploying": {"note/manifest.jsonnet": "{"},
		"move it there":           {"watches.json": `[{"resource": "cm", "directory": "../outside"}]`, "../outside/manifest.jsonnet": "[]"},
	} {
		w := newWorkspace(t)
		w.use(notes("shop"))
		w.use(files)
		refused(t, w.start("make manifests"), message)
		if message == "TEMPLATES=image" {
			w.run("make manifests " + message)
		}
	}
}
