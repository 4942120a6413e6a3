// Package scaffold writes a new operator's first files.
package scaffold

import (
	"cmp"
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	"github.com/jsonnet-controller/jsonnet-controller/internal/engine"
	"github.com/jsonnet-controller/jsonnet-controller/internal/fixture"
	"github.com/jsonnet-controller/jsonnet-controller/internal/kinds"
	"github.com/jsonnet-controller/jsonnet-controller/internal/offline"
	"github.com/jsonnet-controller/jsonnet-controller/internal/project"
	"github.com/jsonnet-controller/jsonnet-controller/internal/source"
	"github.com/jsonnet-controller/jsonnet-controller/pkg/watches"
)

//go:embed files
var files embed.FS

// Operator is what to create.
type Operator struct {
	// Name is KIND.GROUP.
	Name    string
	Watches string
	// Directory is relative to the watches file. It defaults to the kind in lower case.
	Directory string
}

// Create returns the paths of the files that it wrote. If it fails, the files are as they were.
func (o Operator) Create(ctx context.Context) (written []string, err error) {
	r, err := parse(o.Name)
	if err != nil {
		return nil, err
	}
	if o.Watches, err = filepath.Abs(o.Watches); err != nil {
		return nil, err
	}
	name := filepath.Clean(cmp.Or(o.Directory, r.Singular))
	if !filepath.IsLocal(name) {
		return nil, fmt.Errorf("--directory %s must be a relative path that stays beside or below the watches file", name)
	}
	original, edited, err := o.edit(r, filepath.ToSlash(name))
	if err != nil {
		return nil, err
	}
	dir := filepath.Join(filepath.Dir(o.Watches), name)
	if _, err := os.Lstat(dir); err == nil {
		return nil, fmt.Errorf("%s exists already; move it away, or choose another name with --directory", name)
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, os.RemoveAll(dir))
		}
	}()
	if written, err = writeTemplates(dir, r); err != nil {
		return nil, err
	}
	expected, err := recordFixture(ctx, dir, r)
	if err != nil {
		return nil, err
	}
	// The entry comes last, so that a running manager never sees it without its directory.
	if err := os.WriteFile(o.Watches, edited, 0o666); err != nil {
		return nil, err
	}
	if _, err := watches.Load(o.Watches, ""); err != nil {
		return nil, errors.Join(fmt.Errorf("the layout of %s is too unusual to add to; write it as a plain list: %w", o.Watches, err), os.WriteFile(o.Watches, original, 0o666))
	}
	return append(written, expected, o.Watches), nil
}

var kindName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9]{0,56}$`)

func parse(name string) (kinds.Resource, error) {
	kind, group, _ := strings.Cut(name, ".")
	if builtin, err := kinds.NewSet(offline.Builtin()).Resolve(name); err == nil && (group == "" || group == builtin.Group) {
		return builtin, fmt.Errorf(`%s is built in, and init defines a new kind; to watch it, add {"resource": %q, "directory": "DIR"} to the watches file and write DIR/manifest.jsonnet`, builtin.Kind, builtin.String())
	}
	switch {
	case !kindName.MatchString(kind):
		return kinds.Resource{}, fmt.Errorf("%q cannot be a kind; use up to 57 letters and digits, as in Website.example.com", kind)
	case strings.EqualFold(kind, "List"):
		return kinds.Resource{}, errors.New("the kind List is how Kubernetes bundles objects; choose another")
	case !strings.Contains(group, ".") || len(validation.IsDNS1123Subdomain(group)) > 0:
		return kinds.Resource{}, fmt.Errorf("%q needs a lower-case domain as its group, as in %s.example.com", name, kind)
	case strings.HasSuffix("."+group, ".k8s.io") || strings.HasSuffix("."+group, ".kubernetes.io"):
		return kinds.Resource{}, fmt.Errorf("the group %s is reserved for Kubernetes; use a domain of your own", group)
	}
	singular := strings.ToLower(kind)
	return kinds.Resource{Group: group, Version: "v1", Kind: strings.ToUpper(kind[:1]) + kind[1:], Singular: singular, Plural: offline.Plural(singular)}, nil
}

// edit returns the watches file as it is, and with the new entry.
func (o Operator) edit(r kinds.Resource, directory string) (original, edited []byte, err error) {
	if _, err := os.Stat(o.Watches); errors.Is(err, fs.ErrNotExist) {
		original = []byte("[]\n")
	} else if file, err := watches.Load(o.Watches, ""); err != nil {
		return nil, nil, err
	} else if i := slices.IndexFunc(file.Watches, func(w watches.Watch) bool { return r.Is(w.Resource) }); i >= 0 {
		return nil, nil, fmt.Errorf("%s is watched already, on line %d of %s", r, file.Watches[i].Line, filepath.Base(o.Watches))
	} else if original, err = os.ReadFile(o.Watches); err != nil {
		return nil, nil, err
	}
	text, err := source.Text(original)
	if err == nil {
		edited, err = source.SavedLike(original, []byte(addEntry(string(text), entry{r.String(), directory})))
	}
	return original, edited, err
}

func writeTemplates(dir string, r kinds.Resource) (written []string, err error) {
	if err := os.MkdirAll(filepath.Join(dir, "tests"), 0o777); err != nil {
		return nil, err
	}
	// YAML would read a kind such as Null or Y as something else, unless it is quoted.
	inYAML, _ := yaml.Marshal(r.Kind)
	names := strings.NewReplacer("$KIND", r.Kind, "$YAML_KIND", strings.TrimSpace(string(inYAML)), "$GROUP", r.Group, "$SINGULAR", r.Singular)
	for _, name := range []string{"crd.jsonnet", "manifest.jsonnet", "tests/example.yaml"} {
		text, err := files.ReadFile("files/" + name)
		if err != nil {
			return nil, err
		}
		path := filepath.Join(dir, name)
		if err := os.WriteFile(path, []byte(names.Replace(string(text))), 0o666); err != nil {
			return nil, err
		}
		written = append(written, path)
	}
	return written, nil
}

// recordFixture renders the new directory alone, so that another watch's broken template is no obstacle.
func recordFixture(ctx context.Context, dir string, r kinds.Resource) (string, error) {
	templates, err := source.Layout{Root: dir}.Load(&source.Disk{}, dir)
	if err != nil {
		return "", err
	}
	pool := engine.NewPool(0, 0)
	defer pool.Close()
	alone := []project.Watch{{Watch: watches.Watch{Resource: r.String(), Directory: dir}, Templates: templates}}
	p, err := offline.New(ctx, &project.Project{Watches: alone}, pool)
	if err != nil {
		return "", err
	}
	f := offline.Fixture{Path: filepath.Join(dir, "tests", "example.yaml"), Watches: alone}
	result, err := fixture.Compare(ctx, p, f)
	if err != nil {
		return "", err
	}
	return f.Expected(), result.Update()
}
