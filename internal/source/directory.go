package source

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/jsonnet-controller/jsonnet-controller/internal/engine"
	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
)

// Event is the name of a handler folder.
type Event string

// The lifecycle events.
const (
	OnCreate     Event = "oncreate"
	OnChange     Event = "onchange"
	BeforeDelete Event = "beforedelete"
	OnDelete     Event = "ondelete"
)

// Events lists the lifecycle events in the order that they happen.
func Events() []Event { return []Event{OnCreate, OnChange, BeforeDelete, OnDelete} }

// Directory is an immutable snapshot of a template directory and all that it imports.
type Directory struct {
	// Path is absolute.
	Path    string
	Program *engine.Program
	// Manifest, Status, CRD and Handlers are names in Program.Files; those that are absent are empty.
	Manifest, Status, CRD string
	Handlers              map[Event][]string
	// Hook is the absolute path of the hook, if there is one.
	Hook string
	// Problems are files that do not parse and imports that are not found. A render that needs one fails.
	Problems []string
	// Warnings name files and folders that are ignored, most likely by mistake.
	Warnings []string
	// Digest changes whenever anything above does.
	Digest string
}

// Layout says where imports may come from.
type Layout struct {
	// Root is the folder of watches.json, and Directories are the watched ones. All are absolute.
	Root        string
	Directories []string
}

// Load takes a snapshot of the template directory at path.
func (l Layout) Load(disk *Disk, path string) (*Directory, error) {
	b := newBundler(l, disk, path)
	d := &Directory{Path: path, Program: b.program, Handlers: map[Event][]string{}}
	d.Manifest, d.Status, d.CRD = b.entry("manifest.jsonnet"), b.entry("status.jsonnet"), b.entry("crd.jsonnet")
	for _, name := range []string{"crd.yaml", "crd.yml"} {
		if file := filepath.Join(path, name); disk.Stat(file) != nil {
			if d.CRD != "" {
				return nil, fmt.Errorf("%s has both %s and %s; keep one", b.name(path), filepath.Base(d.CRD), name)
			}
			d.CRD = b.addDocuments(file)
		}
	}
	for _, event := range Events() {
		files, err := handlerFiles(disk, filepath.Join(path, string(event)), 0)
		if err != nil {
			return nil, err
		}
		for _, file := range files {
			d.Handlers[event] = append(d.Handlers[event], b.add(file, engine.AsCode))
		}
	}
	hook, err := d.findHook(disk)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", b.name(filepath.Join(path, "hook")), err)
	}
	if d.Manifest == "" && d.Hook == "" {
		return nil, fmt.Errorf("%s has neither manifest.jsonnet nor a hook", b.name(path))
	}
	b.program.Digest = digest(b.program)
	d.Problems, d.Warnings = b.problems, d.strays(disk)
	d.Digest = object.Hash(b.program.Digest, string(hook), fmt.Sprint(d.Manifest, d.Status, d.CRD, d.Handlers, d.Warnings))
	return d, nil
}

func (d *Directory) findHook(disk *Disk) (content []byte, err error) {
	path := filepath.Join(d.Path, "hook")
	info := disk.Stat(path)
	if info == nil {
		return nil, nil
	}
	if info.IsDir() || info.Mode()&0o111 == 0 {
		return nil, fmt.Errorf("is not an executable file; run chmod +x on it")
	}
	d.Hook = path
	return disk.ReadFile(path, 16*MaxInput)
}

// handlerFiles follows symlinks, which is how a ConfigMap volume shows its folders. Names that start with a dot
// are editors' and the kubelet's own.
func handlerFiles(disk *Disk, dir string, depth int) ([]string, error) {
	if info := disk.Stat(dir); info == nil || !info.IsDir() {
		return nil, nil
	}
	if depth > 20 {
		return nil, fmt.Errorf("%s is nested too deeply; is a symlink looping?", dir)
	}
	entries, err := disk.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var files []string
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		path := filepath.Join(dir, entry.Name())
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			nested, err := handlerFiles(disk, path, depth+1)
			if err != nil {
				return nil, err
			}
			files = append(files, nested...)
		} else if strings.HasSuffix(path, ".jsonnet") {
			files = append(files, path)
		}
	}
	return files, nil
}

func digest(program *engine.Program) string {
	parts := []string{program.Name, fmt.Sprint(program.Imports)}
	for _, name := range slices.Sorted(maps.Keys(program.Files)) {
		parts = append(parts, name, string(program.Files[name].Content), string(program.Files[name].Bytes), program.Files[name].Error)
	}
	return object.Hash(parts...)
}

// OwnsStatus is the default of a watch's status key.
func (d *Directory) OwnsStatus() bool { return d.CRD != "" || d.Status != "" }

// Has reports whether there are handlers for an event.
func (d *Directory) Has(event Event) bool { return len(d.Handlers[event]) > 0 }

// HasHandlers reports whether there are handlers for any event.
func (d *Directory) HasHandlers() bool { return len(d.Handlers) > 0 }
