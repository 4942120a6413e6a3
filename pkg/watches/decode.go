package watches

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/unicode/norm"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/jsonnet-controller/jsonnet-controller/internal/kinds"
	"github.com/jsonnet-controller/jsonnet-controller/internal/source"
)

type problem struct {
	line    int
	message string
}

// decoder goes on after a problem, so that all are listed at once.
type decoder struct {
	root           string
	controllerName string
	problems       []problem
}

func (d *decoder) report(line int, format string, args ...any) {
	d.problems = append(d.problems, problem{line, fmt.Sprintf(format, args...)})
}

func (d *decoder) file(text []byte) []Watch {
	top := d.parse(text)
	if top == nil {
		return nil
	}
	if top.Kind != yaml.SequenceNode {
		d.report(top.Line, `the file must be a list of watches, as in [{"resource": "webapps.example.com", "directory": "webapp"}]`)
		return nil
	}
	var list []Watch
	first := map[[2]string]int{}
	for _, entry := range top.Content {
		w := d.watch(follow(entry))
		key := [2]string{strings.ToLower(w.Resource), w.Name}
		if line, repeated := first[key]; repeated && w.Resource != "" {
			d.report(w.Line, `%s is also watched on line %d; give each watch its own "name"`, w.Resource, line)
		}
		first[key] = w.Line
		list = append(list, w)
	}
	return list
}

// keys maps each valid key to the function that stores its value in w.
func (d *decoder) keys(w *Watch) map[string]func(field) {
	return map[string]func(field){
		"resource":       func(f field) { w.Resource = f.text(kinds.CheckSpelling) },
		"directory":      func(f field) { w.Directory = d.directory(f.text(d.checkDirectory)) },
		"name":           func(f field) { w.Name = f.text(checkName) },
		"namespaces":     func(f field) { w.Namespaces = f.nonEmptyList(checkNamespace) },
		"selector":       func(f field) { w.Selector = f.text(checkSelector) },
		"children":       func(f field) { w.Children = f.list(kinds.CheckSpelling) },
		"reads":          func(f field) { w.Reads = f.list(kinds.CheckSpelling) },
		"readNamespaces": func(f field) { w.ReadNamespaces = f.readNamespaces() },
		"status":         func(f field) { w.Status = new(f.boolean()) },
		"prune":          func(f field) { w.Prune = f.boolean() },
		"interval":       func(f field) { w.Interval = f.duration() },
		"timeout":        func(f field) { w.Timeout = f.duration() },
		"concurrency":    func(f field) { w.Concurrency = f.count() },
	}
}

func (d *decoder) watch(node *yaml.Node) Watch {
	w := Watch{Name: d.controllerName, Prune: true, Timeout: 5 * time.Minute, Concurrency: 16, Line: node.Line}
	if node.Kind != yaml.MappingNode {
		d.report(node.Line, `a watch must be an object with "resource" and "directory"`)
		return w
	}
	keys, seen := d.keys(&w), map[string]int{}
	for _, pair := range members(node, map[*yaml.Node]bool{}) {
		key, line := pair[0].Value, pair[0].Line
		switch store, known := keys[key]; {
		case !known:
			d.report(line, "unknown key %q; did you mean %q?", key, source.Nearest(strings.ToLower(key), slices.Sorted(maps.Keys(keys))))
		case seen[key] != 0:
			d.report(line, "key %q is repeated; it was first set on line %d", key, seen[key])
		default:
			seen[key] = line
			store(field{d, key, follow(pair[1])})
		}
	}
	for _, required := range []string{"resource", "directory"} {
		if seen[required] == 0 {
			d.report(node.Line, "the watch has no %q", required)
		}
	}
	if err := checkName(w.Name); err != nil && seen["name"] == 0 {
		d.report(node.Line, `the controller name %v, or set "name"`, err)
	}
	return w
}

// directory also takes the separators of Windows, and accents composed either way, which look the same and
// which macOS does not tell apart.
func (d *decoder) directory(path string) string {
	root := d.root
	if path = filepath.FromSlash(strings.ReplaceAll(path, `\`, "/")); filepath.IsAbs(path) {
		root = ""
	}
	for _, spelling := range []string{path, norm.NFC.String(path), norm.NFD.String(path)} {
		if _, err := os.Stat(filepath.Join(root, spelling)); err == nil {
			return filepath.Join(root, spelling)
		}
	}
	return filepath.Join(root, path)
}

func (d *decoder) checkDirectory(path string) error {
	if info, err := os.Stat(d.directory(path)); err != nil || !info.IsDir() || path == "" {
		return fmt.Errorf("%q is not a directory; paths are relative to %s", path, d.root)
	}
	return nil
}

func checkName(name string) error {
	if name == "" || len(validation.IsValidLabelValue(name)) > 0 {
		return fmt.Errorf("%q cannot be part of a finalizer; use at most 63 letters, digits, '-', '_' and '.', starting and ending with a letter or digit", name)
	}
	return nil
}

func checkNamespace(name string) error {
	if len(validation.IsDNS1123Label(name)) > 0 {
		return fmt.Errorf("%q is not a namespace name; use lower-case letters, digits and '-'", name)
	}
	return nil
}

func checkSelector(selector string) error {
	if _, err := labels.Parse(selector); err != nil {
		return fmt.Errorf(`%q is not a label selector such as "tier=web,env in (a,b)": %w`, selector, err)
	}
	return nil
}

// field is one key's value. Its methods report what is wrong with it.
type field struct {
	*decoder
	key  string
	node *yaml.Node
}

func (f field) wrong(want string) { f.report(f.node.Line, "%q must be %s", f.key, want) }

func (f field) text(check func(string) error) string {
	if f.node.Tag != "!!str" {
		f.wrong("a string")
		return ""
	}
	if err := check(f.node.Value); err != nil {
		f.report(f.node.Line, "%q: %v", f.key, err)
	}
	return f.node.Value
}

func (f field) list(check func(string) error) []string {
	values := []string{}
	if f.node.Kind != yaml.SequenceNode {
		f.wrong(`a list of strings, as in ["a", "b"]`)
		return values
	}
	for _, item := range f.node.Content {
		if item = follow(item); item.Tag != "!!str" {
			f.report(item.Line, "%q must hold only strings; put this one in quotes", f.key)
		} else if value := (field{f.decoder, f.key, item}).text(check); !slices.Contains(values, value) {
			values = append(values, value)
		}
	}
	return values
}

// nonEmptyList refuses a list that could as well mean "none" as "all".
func (f field) nonEmptyList(check func(string) error) []string {
	if f.node.Kind == yaml.SequenceNode && len(f.node.Content) == 0 {
		f.wrong("a list with at least one entry; leave the key out for all")
	}
	return f.list(check)
}

func (f field) readNamespaces() []string {
	if f.node.Tag == "!!str" && f.node.Value == "*" {
		return []string{"*"}
	}
	return f.list(func(name string) error {
		if name == "*" {
			return nil
		}
		return checkNamespace(name)
	})
}

// unquoted is advice for a value that is in quotes, and else empty.
func (f field) unquoted() string {
	if f.node.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) == 0 {
		return ""
	}
	return ", without quotes"
}

func (f field) boolean() bool {
	if f.node.Tag != "!!bool" {
		f.wrong("true or false" + f.unquoted())
	}
	return strings.EqualFold(f.node.Value, "true")
}

func (f field) duration() time.Duration {
	value, err := time.ParseDuration(f.node.Value)
	if f.node.Tag != "!!str" || err != nil || value <= 0 {
		f.wrong(`a positive duration with its unit, such as "90s", "10m" or "24h"`)
	}
	return value
}

func (f field) count() int {
	value, err := strconv.Atoi(f.node.Value)
	if f.node.Tag != "!!int" || err != nil || value < 1 || value > 1024 {
		f.wrong("a whole number from 1 to 1024" + f.unquoted())
	}
	return value
}
