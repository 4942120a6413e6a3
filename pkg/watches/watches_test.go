package watches

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
)

// load reads text as a watches.json that has the directories "d" and "a/café" beside it.
func load(t *testing.T, text string) (*File, error) {
	t.Helper()
	dir := t.TempDir()
	path := filepath.Join(dir, "watches.json")
	for _, err := range []error{os.Mkdir(filepath.Join(dir, "d"), 0o755), os.MkdirAll(filepath.Join(dir, "a", "café"), 0o755), os.WriteFile(path, []byte(text), 0o644)} {
		if err != nil {
			t.Fatal(err)
		}
	}
	return Load(path, "")
}

func TestEveryFormGivesTheSameWatch(t *testing.T) {
	const plain = "[\n  {\"resource\": \"v1/Secret\", \"directory\": \"a/café\", \"reads\": [\"ns\"], \"interval\": \"90s\"}\n]\n"
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)
	for name, text := range map[string]string{
		"plain":           plain,
		"BOM and CRLF":    "\uFEFF" + strings.ReplaceAll(plain, "\n", "\r\n"),
		"UTF-16":          wide,
		"comments":        "// mine\n" + strings.Replace(plain, "{", "/* one */ {", 1) + "// no newline",
		"trailing commas": strings.Replace(plain, "}", ",},", 1),
		"backslashes":     strings.Replace(plain, "a/", `.\\a\\`, 1),
		"decomposed":      strings.Replace(plain, "é", "e\u0301", 1),
		"YAML":            "---\n---\n# mine\n- resource: v1/Secret\n  directory: a/café/\n  reads: [ns]\n  interval: 1m30s\n---\n",
		"YAML comments":   strings.Replace(plain, "}", "} # one", 1) + "# end",
		"merge keys":      "- &self\n  <<: [{resource: v1/Secret, interval: 1s}, {resource: pods, reads: [ns]}, *self]\n  directory: a/café\n  interval: 90s\n",
		"flow YAML":       "[{resource: v1/Secret, directory: a/café, reads: [ns, ns], interval: 90s}]",
	} {
		file, err := load(t, text)
		if err != nil {
			t.Errorf("%s: %v", name, err)
			continue
		}
		got := file.Watches[0]
		if _, err := os.Stat(got.Directory); err != nil || filepath.Base(filepath.Dir(got.Directory)) != "a" {
			t.Errorf("%s: the directory is %s: %v", name, got.Directory, err)
		}
		want := Watch{Resource: "v1/Secret", Directory: got.Directory, Name: DefaultName, Reads: []string{"ns"}, Prune: true,
			Interval: 90 * time.Second, Timeout: 5 * time.Minute, Concurrency: 16, Line: got.Line}
		if len(file.Watches) != 1 || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v", name, file.Watches)
		}
	}
}

func TestBadFiles(t *testing.T) {
	with := func(line string) string { return "[{\"resource\": \"pods\", \"directory\": \"d\",\n" + line + "\n}]" }
	for text, want := range map[string]string{
		"":                                      ":1: the file is empty",
		`{"resource": "pods"}`:                  ":1: the file must be a list",
		`["pods"]`:                              ":1: a watch must be an object",
		`[{"directory": "d"}]`:                  `:1: the watch has no "resource"`,
		`[{"resource": "pods"}]`:                `:1: the watch has no "directory"`,
		`[{"resource": "a b", "directory": 1}]`: "is not a resource name",
		"- resource: pods\n  directory: nope":   `:2: "directory": "nope" is not a directory`,
		"- a: b\n---\n- c: d":                   "several YAML documents",
		"[{“resource”: “pods”,\n\"resource\"}]": "curly quotes",
		"```json\n[]\n```":                "Markdown",
		with(`"selecter": "a"`):           `:2: unknown key "selecter"; did you mean "selector"?`,
		with(`"ReadNamespaces": "*"`):     `did you mean "readNamespaces"?`,
		with(`"resource": "nodes"`):       `:2: key "resource" is repeated; it was first set on line 1`,
		with(`"prune": "false"`):          `:2: "prune" must be true or false, without quotes`,
		"- prune: no\n  x: 1":             "must be true or false\n",
		"- <<: 1":                         `unknown key "<<"`,
		with(`"status": null`):            `:2: "status" must be true or false`,
		with(`"interval": 60`):            `:2: "interval" must be a positive duration`,
		with(`"timeout": "-1s"`):          `:2: "timeout" must be a positive duration`,
		with(`"concurrency": 1.5`):        `:2: "concurrency" must be a whole number`,
		with(`"namespaces": []`):          `leave the key out for all`,
		with(`"namespaces": ["Shop"]`):    `"Shop" is not a namespace name`,
		with(`"children": "pods"`):        `:2: "children" must be a list`,
		with(`"reads": [1]`):              `:2: "reads" must hold only strings`,
		with(`"selector": "a in b"`):      `is not a label selector`,
		with(`"name": "a/b"`):             `cannot be part of a finalizer`,
		with(`"prune": true "name": "a"`): ":2: invalid character",

		with(`"name": "a"}, {"resource": "Pods", "directory": "d", "name": "a"`): `:2: Pods is also watched on line 1`,
		"[]" + strings.Repeat(" ", maxSize):                                      "larger than the limit of 1 MiB",
	} {
		if _, err := load(t, text); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "watches.json") {
			t.Errorf("%.100q: got %v, want %q", text, err, want)
		}
	}
}

func TestAllProblemsAreListedInOrder(t *testing.T) {
	_, err := load(t, "- directory: d\n  prune: 1\n  names: a\n")
	if err == nil {
		t.Fatal("no error")
	}
	lines := strings.Split(err.Error(), "\n")
	for i, want := range []string{`:1: the watch has no "resource"`, `:2: "prune"`, `:3: unknown key "names"`} {
		if len(lines) != 3 || !strings.Contains(lines[i], want) {
			t.Fatalf("got:\n%v", err)
		}
	}
}
