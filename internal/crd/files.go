// Package crd reads a project's CRD files, and applies their schemas to objects as the API server would.
package crd

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/jsonnet-controller/jsonnet-controller/internal/project"
	"github.com/jsonnet-controller/jsonnet-controller/internal/template"
)

// Manager is the field manager of CRD files. It is the same for all watches, since several can share a directory.
const Manager = "jsonnet-controller"

// File is one directory's CRD file. It has either definitions or an error, and is never changed.
type File struct {
	Directory, Name string
	Definitions     []map[string]any
	Err             error
}

// Files has each directory's file once, in the order of the watches.
type Files []File

// Load renders the watches' CRD files. Of two that define one CRD differently, the later has an error.
func Load(ctx context.Context, runner template.Runner, watches []project.Watch) (files Files) {
	for _, w := range watches {
		if w.Templates.CRD == "" || files.Of(w.Directory).Name != "" {
			continue
		}
		f := File{Directory: w.Directory, Name: w.Templates.CRD}
		if f.Definitions, f.Err = read(ctx, runner, w.Templates); f.Err == nil {
			f.Err = append(files, f).contradiction(f)
		}
		if f.Err != nil {
			f.Definitions = nil
		}
		files = append(files, f)
	}
	return files
}

func (files Files) contradiction(f File) error {
	for _, definition := range f.Definitions {
		differs := func(other map[string]any) bool {
			return NameOf(other) == NameOf(definition) && !reflect.DeepEqual(other, definition)
		}
		for _, other := range files {
			if slices.ContainsFunc(other.Definitions, differs) {
				return fmt.Errorf("%s: %s is defined differently in %s; keep one definition", f.Name, NameOf(definition), other.Name)
			}
		}
	}
	return nil
}

// NameOf returns a definition's name.
func NameOf(definition map[string]any) string {
	return (&unstructured.Unstructured{Object: definition}).GetName()
}

// Of returns a directory's file, which is empty if it has none.
func (files Files) Of(directory string) File {
	if i := slices.IndexFunc(files, func(f File) bool { return f.Directory == directory }); i >= 0 {
		return files[i]
	}
	return File{}
}

// Definitions returns each CRD once.
func (files Files) Definitions() (all []map[string]any) {
	for _, f := range files {
		for _, definition := range f.Definitions {
			if !slices.ContainsFunc(all, func(other map[string]any) bool { return NameOf(other) == NameOf(definition) }) {
				all = append(all, definition)
			}
		}
	}
	return all
}

// Err joins the files' errors.
func (files Files) Err() (all error) {
	for _, f := range files {
		all = errors.Join(all, f.Err)
	}
	return all
}

// Same reports whether two readings of a file came to the same.
func (f File) Same(other File) bool {
	return reflect.DeepEqual(f.Definitions, other.Definitions) && fmt.Sprint(f.Err) == fmt.Sprint(other.Err)
}
