// Package watches loads watches.json, the list of resources to watch and the template directory of each.
package watches

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/jsonnet-controller/jsonnet-controller/internal/source"
)

// DefaultName is the controller name, unless another is given.
const DefaultName = "jsonnet-controller"

const maxSize = 1 << 20

// File is a valid watches.json.
type File struct {
	// Path is absolute.
	Path    string
	Watches []Watch
}

// Watch is one entry, with its defaults filled in. The fields mean what the keys of the same names do.
type Watch struct {
	Resource string
	// Directory is absolute.
	Directory  string
	Name       string
	Namespaces []string
	Selector   string
	// Children is nil if any resource may be created.
	Children       []string
	Reads          []string
	ReadNamespaces []string
	// Status is nil if the directory's contents decide.
	Status      *bool
	Prune       bool
	Interval    time.Duration
	Timeout     time.Duration
	Concurrency int
	// Line is where the entry starts.
	Line int
}

// Load reads and checks the file at path. Watches with no name get controllerName, or DefaultName if that is
// empty. The error lists every problem, one a line.
func Load(path, controllerName string) (*File, error) {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	data, err := new(source.Disk).ReadFile(absolute, maxSize)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s does not exist; pass --watches, or create it with `jsonnet-controller init KIND.GROUP`", path)
	}
	if err == nil {
		data, err = source.Text(data)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	d := &decoder{root: filepath.Dir(absolute), controllerName: cmp.Or(controllerName, DefaultName)}
	list := d.file(data)
	if len(d.problems) == 0 {
		return &File{Path: absolute, Watches: list}, nil
	}
	slices.SortStableFunc(d.problems, func(a, b problem) int { return a.line - b.line })
	lines := make([]string, len(d.problems))
	for i, p := range d.problems {
		lines[i] = fmt.Sprintf("%s:%d: %s", path, p.line, p.message)
	}
	return nil, errors.New(strings.Join(lines, "\n"))
}
