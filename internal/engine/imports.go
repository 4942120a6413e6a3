package engine

import (
	"bytes"
	"embed"
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/google/go-jsonnet"
	"github.com/google/go-jsonnet/ast"
	"github.com/google/go-jsonnet/toolutils"
)

//go:embed lib/*.libsonnet
var libraries embed.FS

const builtinPrefix = "<built-in>/"

// Builtin returns the file name of a built-in library, if an import path means one.
func Builtin(imported string) (string, bool) {
	_, err := libraries.ReadFile("lib/" + imported)
	return builtinPrefix + imported, err == nil
}

// Form is how a file is imported.
type Form string

// The forms are the keywords.
const (
	AsCode  Form = "import"
	AsText  Form = "importstr"
	AsBytes Form = "importbin"
)

// EachImport visits the path of every import statement below node.
func EachImport(node ast.Node, visit func(path *ast.LiteralString, form Form)) {
	switch node := node.(type) {
	case nil:
		return
	case *ast.Import:
		visit(node.File, AsCode)
	case *ast.ImportStr:
		visit(node.File, AsText)
	case *ast.ImportBin:
		visit(node.File, AsBytes)
	case *ast.DesugaredObject:
		// toolutils.Children leaves out an object's assertions.
		for _, assert := range node.Asserts {
			EachImport(assert, visit)
		}
	}
	for _, child := range toolutils.Children(node) {
		EachImport(child, visit)
	}
}

// formMark joins a form to a path. go-jsonnet neither tells its importer the form, nor lets one name have two
// contents, and a file's code, text and bytes can all differ.
const formMark = "\x00"

// markForm leaves code unmarked, whose name shows in errors. The parser can share a node, so it may see one twice.
func markForm(path *ast.LiteralString, form Form) {
	if form != AsCode && !strings.Contains(path.Value, formMark) {
		path.Value += formMark + string(form)
	}
}

// parseJSONShim lets std.parseJson(std.extVar('spec')) work although spec is a value. It has no newline, so line
// numbers stay true.
const parseJSONShim = `local __std = std; local std = __std { parseJson(str):: if __std.isString(str) then __std.parseJson(str) else str }; `

// Import implements jsonnet.Importer from the Program alone: a worker reads no files.
func (e *evaluator) Import(from, imported string) (jsonnet.Contents, string, error) {
	imported, form, _ := strings.Cut(imported, formMark)
	name := imported
	if strings.HasPrefix(from, builtinPrefix) {
		name = builtinPrefix + imported
	} else if from != "" {
		target, found := e.program.Imports[Import{From: from, Path: imported}]
		if !found {
			target.Error = fmt.Sprintf("cannot import %q", imported)
		}
		if target.Error != "" {
			return jsonnet.Contents{}, "", errors.New(target.Error)
		}
		name = target.File
	}
	foundAt := strings.TrimSuffix(name+formMark+form, formMark)
	if contents, ok := e.contents[foundAt]; ok {
		return contents, foundAt, nil
	}
	file := e.program.Files[name]
	switch {
	case Form(form) == AsBytes && file.Bytes != nil:
		file.Content = file.Bytes
	case file.Error != "":
		return jsonnet.Contents{}, "", errors.New(file.Error)
	case strings.HasPrefix(name, builtinPrefix):
		file.Content, _ = libraries.ReadFile("lib/" + path.Base(name))
	case form == "" && bytes.Contains(file.Content, []byte("parseJson")):
		file.Content = append([]byte(parseJSONShim), file.Content...)
	}
	e.contents[foundAt] = jsonnet.MakeContentsRaw(file.Content)
	return e.contents[foundAt], foundAt, nil
}
