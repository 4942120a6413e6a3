package main

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/jsonnet-controller/jsonnet-controller/internal/project"
)

// file has a path relative to the watches file.
type file struct {
	path    string
	content []byte
	mode    fs.FileMode
}

// gather returns what the manager would read, in order of path. That leaves out fixtures and the unused parts of
// vendor/. What a hook reads cannot be known, so all of its directory goes along.
func gather(watchesPath string, p *project.Project) ([]file, error) {
	absolute, err := filepath.Abs(watchesPath)
	if err != nil {
		return nil, err
	}
	root := filepath.Dir(absolute)
	sources := map[string]string{}
	for _, w := range p.Watches {
		if !filepath.IsLocal(w.Templates.Program.Name) {
			return nil, fmt.Errorf("%s:%d: %s is outside the folder of the watches file, which is all that a pod gets; move it there", watchesPath, w.Line, w.Directory)
		}
		// A running pod would keep its last good version, but the next one to start would have none.
		for _, problem := range w.Templates.Problems {
			fmt.Fprintln(os.Stderr, "Warning:", problem)
		}
		for name, f := range w.Templates.Program.Files {
			if f.Error != "" {
				return nil, fmt.Errorf("%s cannot be read or parsed; fix it before deploying", name)
			}
			sources[name] = filepath.Join(root, name)
		}
		if w.Templates.Hook != "" {
			if err := addTree(sources, root, w.Templates.Program.Name, "tests"); err != nil {
				return nil, err
			}
		}
	}
	sources["watches.json"] = absolute
	var files []file
	for _, name := range slices.Sorted(maps.Keys(sources)) {
		info, err := os.Stat(sources[name])
		if err != nil {
			return nil, err
		}
		f := file{path: name, mode: 0o644}
		if info.Mode()&0o111 != 0 {
			f.mode = 0o755
		}
		if f.content, err = os.ReadFile(sources[name]); err != nil {
			return nil, err
		}
		files = append(files, f)
	}
	return files, nil
}

// addTree follows symlinks, and leaves out hidden files, which is where credentials tend to be.
func addTree(sources map[string]string, root, dir, except string) error {
	entries, err := os.ReadDir(filepath.Join(root, dir))
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") || entry.Name() == except {
			continue
		}
		name := filepath.Join(dir, entry.Name())
		info, err := os.Stat(filepath.Join(root, name))
		if err == nil && info.IsDir() {
			err = addTree(sources, root, name, "")
		} else if err == nil && info.Mode().IsRegular() {
			sources[name] = filepath.Join(root, name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
