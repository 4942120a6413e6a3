package source

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/go-jsonnet"
	"github.com/google/go-jsonnet/ast"

	"github.com/jsonnet-controller/jsonnet-controller/internal/engine"
)

// bundler gathers a directory's files into a Program. Jsonnet imports are literal paths, so all that a render
// can ever read is known without running it.
type bundler struct {
	layout   Layout
	disk     *Disk
	dir      string
	program  *engine.Program
	problems []string
}

func newBundler(layout Layout, disk *Disk, dir string) *bundler {
	b := &bundler{layout: layout, disk: disk, dir: dir}
	b.program = &engine.Program{Name: b.name(dir), Files: map[string]engine.File{}, Imports: map[engine.Import]engine.Target{}}
	return b
}

// name is how a file appears in messages: relative to watches.json.
func (b *bundler) name(path string) string {
	if relative, err := filepath.Rel(b.layout.Root, path); err == nil {
		return filepath.ToSlash(relative)
	}
	return path
}

// entry adds one of the directory's own files, and returns "" if it is absent.
func (b *bundler) entry(base string) string {
	path := filepath.Join(b.dir, base)
	if b.disk.Stat(path) == nil {
		return ""
	}
	return b.add(path, engine.AsCode)
}

func (b *bundler) addDocuments(path string) string {
	name := b.add(path, engine.AsText)
	if _, err := Documents(b.program.Files[name].Content); err != nil {
		b.report(fmt.Sprintf("%s: %v", name, err))
	}
	return name
}

func (b *bundler) add(path string, form engine.Form) string {
	name := b.name(path)
	file := b.program.Files[name]
	if form == engine.AsBytes && file.Bytes != nil || form != engine.AsBytes && file.Code || form == engine.AsText && file.Content != nil {
		return name
	}
	file.Code = file.Code || form == engine.AsCode
	data, err := b.disk.ReadFile(path, MaxInput)
	switch {
	case err != nil:
	case form == engine.AsBytes:
		file.Bytes = data
	default:
		file.Content, err = Text(data)
	}
	var tree ast.Node
	if err != nil {
		file.Error = fmt.Sprintf("%s: %v", name, err)
	} else if form == engine.AsCode {
		if tree, err = jsonnet.SnippetToAST(name, string(file.Content)); err != nil {
			file.Error = err.Error()
		}
	}
	if b.program.Files[name] = file; err != nil {
		b.report(file.Error)
		return name
	}
	engine.EachImport(tree, func(imported *ast.LiteralString, form engine.Form) { b.resolve(path, imported.Value, form) })
	return name
}

func (b *bundler) report(problem string) {
	if !slices.Contains(b.problems, problem) {
		b.problems = append(b.problems, problem)
	}
}

func (b *bundler) resolve(from, imported string, form engine.Form) {
	target := b.find(from, imported, form)
	b.program.Imports[engine.Import{From: b.name(from), Path: imported}] = target
	if target.Error != "" {
		b.report(b.name(from) + ": " + target.Error)
	}
}

func (b *bundler) find(from, imported string, form engine.Form) engine.Target {
	outside := false
	for _, dir := range []string{filepath.Dir(from), b.dir, filepath.Join(b.layout.Root, "lib"), filepath.Join(b.layout.Root, "vendor")} {
		path := filepath.Join(dir, imported)
		if filepath.IsAbs(imported) {
			path = filepath.Clean(imported)
		}
		if info := b.disk.Stat(path); info == nil || info.IsDir() {
			continue
		}
		if b.layout.contains(path) {
			return engine.Target{File: b.add(path, form)}
		}
		outside = true
	}
	if name, ok := engine.Builtin(imported); ok {
		return engine.Target{File: name}
	}
	if outside {
		return engine.Target{Error: fmt.Sprintf("cannot import %q: it is outside the folder of watches.json and the watched directories; copy it into lib/", imported)}
	}
	return engine.Target{Error: fmt.Sprintf("cannot import %q: it is not beside this file, nor in %s/, lib/, vendor/ or the built-in libraries", imported, b.program.Name)}
}

// contains resolves symlinks first, so that a link cannot lead out.
func (l Layout) contains(path string) bool {
	path, err := filepath.EvalSymlinks(path)
	return err == nil && slices.ContainsFunc(append([]string{l.Root}, l.Directories...), func(dir string) bool {
		dir, err := filepath.EvalSymlinks(dir)
		return err == nil && strings.HasPrefix(path, strings.TrimSuffix(dir, string(filepath.Separator))+string(filepath.Separator))
	})
}
