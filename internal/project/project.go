// Package project is a watches file together with a snapshot of each of its directories.
package project

import (
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/jsonnet-controller/jsonnet-controller/internal/source"
	"github.com/jsonnet-controller/jsonnet-controller/pkg/watches"
)

// Project is immutable.
type Project struct {
	Watches []Watch

	path, controllerName string
	file                 *watches.File
	disk                 *source.Disk
}

// Watch is an entry of watches.json with its templates.
type Watch struct {
	watches.Watch
	Templates *source.Directory
}

// ID tells a watch from the others in its file.
func (w Watch) ID() string { return strings.ToLower(w.Resource) + "/" + w.Name }

// WritesStatus applies the default of the status key.
func (w Watch) WritesStatus() bool {
	if w.Status != nil {
		return *w.Status
	}
	return w.Templates.OwnsStatus()
}

// Load reads everything once. A template that does not parse is no error here: it fails when it is rendered.
func Load(path, controllerName string) (*Project, error) {
	p := &Project{path: path, controllerName: controllerName, disk: &source.Disk{}}
	if _, err := p.loadFile(nil); err != nil {
		return nil, err
	}
	return p, nil
}

// Changed reports whether any file differs from the snapshot.
func (p *Project) Changed() bool { return p.disk.Changed() }

// Reload reads everything again. What has become broken is taken from p, and named in the error.
func (p *Project) Reload() (*Project, error) {
	next := &Project{path: p.path, controllerName: p.controllerName, disk: &source.Disk{}}
	kept, err := next.loadFile(p)
	if err != nil {
		var again error
		if kept, again = next.loadDirectories(p.file, p); again != nil {
			next.file, next.Watches = p.file, p.Watches
		}
	}
	return next, errors.Join(err, kept)
}

func (p *Project) loadFile(last *Project) (kept, err error) {
	p.disk.Stat(p.path)
	file, err := watches.Load(p.path, p.controllerName)
	if err != nil {
		return nil, err
	}
	return p.loadDirectories(file, last)
}

// loadDirectories fills p. Its first result says what was kept from last, and its second what is wrong otherwise.
func (p *Project) loadDirectories(file *watches.File, last *Project) (kept, err error) {
	layout := source.Layout{Root: filepath.Dir(file.Path)}
	for _, w := range file.Watches {
		layout.Directories = append(layout.Directories, w.Directory)
	}
	p.file, p.Watches = file, nil
	loaded, statusLine := map[string]*source.Directory{}, map[string]int{}
	for _, entry := range file.Watches {
		w := Watch{Watch: entry, Templates: loaded[entry.Directory]}
		if w.Templates == nil {
			fresh, broken := layout.Load(p.disk, w.Directory)
			if old := last.directory(w.Directory); old != nil {
				if broken = newlyBroken(old, fresh, broken); broken != nil {
					kept, fresh, broken = errors.Join(kept, broken), old, nil
				}
			}
			if broken != nil {
				err = errors.Join(err, fmt.Errorf("%s:%d: %w", p.path, w.Line, broken))
				continue
			}
			w.Templates, loaded[w.Directory] = fresh, fresh
		}
		if resource := strings.ToLower(w.Resource); w.WritesStatus() && statusLine[resource] != 0 {
			err = errors.Join(err, fmt.Errorf(`%s:%d: the watch on line %d already writes the status of %s; set "status": false on one`, p.path, w.Line, statusLine[resource], w.Resource))
		} else if w.WritesStatus() {
			statusLine[resource] = w.Line
		}
		p.Watches = append(p.Watches, w)
	}
	return kept, err
}

func (p *Project) directory(path string) *source.Directory {
	if p == nil {
		return nil
	}
	if i := slices.IndexFunc(p.Watches, func(w Watch) bool { return w.Directory == path }); i >= 0 {
		return p.Watches[i].Templates
	}
	return nil
}

// newlyBroken overlooks problems that the old snapshot had too, such as an import in code that never runs.
func newlyBroken(old, fresh *source.Directory, err error) error {
	if err != nil {
		return err
	}
	for _, problem := range fresh.Problems {
		if !slices.Contains(old.Problems, problem) {
			err = errors.Join(err, errors.New(problem))
		}
	}
	return err
}

// Same reports whether two projects would do the same.
func (p *Project) Same(other *Project) bool {
	return slices.EqualFunc(p.Watches, other.Watches, func(a, b Watch) bool {
		return a.SameSettings(b) && a.Templates.Digest == b.Templates.Digest
	})
}

// SameSettings reports whether two watches differ in nothing but their templates and their place in the file.
func (w Watch) SameSettings(other Watch) bool {
	w.Line = other.Line
	return reflect.DeepEqual(w.Watch, other.Watch) && w.WritesStatus() == other.WritesStatus()
}
