package manager_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/jsonnet-controller/jsonnet-controller/internal/devcluster"
	"github.com/jsonnet-controller/jsonnet-controller/internal/testenv"
	"github.com/jsonnet-controller/jsonnet-controller/pkg/watches"
)

// blocks returns a page's fenced examples in one language.
func blocks(t *testing.T, page, language string) (found []string) {
	text, err := os.ReadFile(filepath.Join(env.Root, page))
	testenv.Must(t, err)
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(string(text), -1) {
		found = append(found, match[1])
	}
	if len(found) == 0 {
		t.Fatalf("%s has no %s example", page, language)
	}
	return found
}

// fileOf reads the comment that opens a Jsonnet example.
func fileOf(example string) string {
	first, _, _ := strings.Cut(example, "\n")
	return strings.TrimPrefix(first, "// ")
}

func TestReadmeOperator(t *testing.T) {
	f := files{"watches.json": blocks(t, "README.md", "json")[0]}
	for _, example := range blocks(t, "README.md", "jsonnet") {
		f[fileOf(example)] = example
	}
	w := run(t, "", f)
	go devcluster.FakeWorkloads(t.Context(), w.Client, w.NS)
	w.Create("example.com/v1/Site", "s", `spec: {image: nginx}`)
	w.AwaitReasonOf("example.com/v1/Site", "s", "Applied")
	expect(t, "children", len(w.List(deployment))+len(w.List(service)), 2)
}

func TestManualsExamples(t *testing.T) {
	t.Parallel()
	for _, page := range []string{"templates", "controller-library", "children", "parents", "handlers"} {
		for _, example := range blocks(t, "docs/"+page+".md", "jsonnet") {
			file := fileOf(example)
			t.Run(page+"/"+file, func(t *testing.T) {
				w := run(t, `"reads": ["configmaps", "v1/Service"]`, files{"t/" + file: example})
				go devcluster.FakeWorkloads(t.Context(), w.Client, w.NS)
				w.Create(widget, "p", `spec: {image: "app:1", replicas: 2, children: [{apiVersion: v1, kind: Service, metadata: {name: p}, spec: {ports: [{port: 80}]}}]}`)
				w.AwaitReason("p", "Applied")
				switch file {
				case "manifest.jsonnet":
					expect(t, "has children", inventoryOf(w, "p") != "", true)
				case "status.jsonnet":
					w.AwaitField(widget, "p", "status address", field(w.Get(service, "p"), "spec clusterIP"))
				case "crd.jsonnet":
					w.Manager.WaitFor("Installed the CRD")
				default:
					w.Render("p", cm("changed", "1"))
					w.AwaitCount(job, 1)
				}
			})
		}
	}
}

func TestManualsWatches(t *testing.T) {
	dir := t.TempDir()
	testenv.WriteFiles(t, dir, files{"watches.json": blocks(t, "docs/watches.md", "json")[0], "webapp/x": "", "secret-sync/x": ""})
	file, err := watches.Load(filepath.Join(dir, "watches.json"), "")
	testenv.Must(t, err)
	expect(t, "watches", len(file.Watches), 2)
}

func TestManualsLinks(t *testing.T) {
	pages, _ := filepath.Glob(filepath.Join(env.Root, "docs", "*.md"))
	for _, page := range append(pages, filepath.Join(env.Root, "README.md")) {
		text, err := os.ReadFile(page)
		testenv.Must(t, err)
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`).FindAllStringSubmatch(string(text), -1) {
			target := page
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			content, _ := os.ReadFile(target)
			heading := regexp.MustCompile(`(?im)^#+ ` + strings.ReplaceAll(regexp.QuoteMeta(link[2]), "-", "[ ,.-]+") + `$`)
			if _, err := os.Stat(target); err != nil || link[2] != "" && !heading.Match(content) {
				t.Errorf("%s links to %s, which does not exist", filepath.Base(page), link[0])
			}
		}
	}
}
