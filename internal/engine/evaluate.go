package engine

import (
	"bytes"
	"encoding/json"
	"errors"

	"github.com/google/go-jsonnet"
	"github.com/google/go-jsonnet/ast"
)

// evaluator is a worker's parsed copy of one Program.
type evaluator struct {
	program  *Program
	vm       *jsonnet.VM
	contents map[string]jsonnet.Contents
	ask      func(Query) answer
	// noteRead is `if <a native call that sets readObject> then null`, to be wrapped around the parent.
	noteRead   ast.Conditional
	readObject bool
	trace      cappedBuffer
}

func newEvaluator(program *Program, ask func(Query) answer) *evaluator {
	e := &evaluator{program: program, vm: jsonnet.MakeVM(), contents: map[string]jsonnet.Contents{}, ask: ask}
	e.vm.Importer(e)
	e.vm.SetTraceOut(&e.trace)
	e.vm.NativeFunction(&jsonnet.NativeFunction{Name: "lookup", Params: ast.Identifiers{"verb", "resource", "name", "selector", "namespace"}, Func: e.lookup})
	e.vm.NativeFunction(&jsonnet.NativeFunction{Name: "read", Func: func([]any) (any, error) {
		e.readObject = true
		return true, nil
	}})
	node, _ := jsonnet.SnippetToAST(builtinPrefix+"input", `if std.native('read')() then null`)
	e.noteRead = *node.(*ast.Conditional)
	// Parsing happens here, outside any render's budget, so that a big library does not make renders heavy.
	for name, file := range program.Files {
		if file.Code {
			// The VM keeps this tree, and renders report a file that does not parse.
			tree, _, _ := e.vm.ImportAST("", name)
			EachImport(tree, markForm)
		}
	}
	return e
}

func (e *evaluator) evaluate(r request) (Result, *Error) {
	e.readObject = false
	e.trace.Reset()
	result, failed := e.output(r)
	if failed != nil {
		failed.Trace = e.trace.String()
	}
	result.ReadObject, result.Trace = e.readObject, e.trace.String()
	return result, failed
}

func (e *evaluator) output(r request) (Result, *Error) {
	// Setting the inputs also drops the VM's cached values, so nothing of one parent reaches the next.
	if err := e.setInputs(r.Parent); err != nil {
		return Result{}, failure(r.File, "reading the parent: %v", err)
	}
	var text string
	node, _, err := e.vm.ImportAST("", r.File)
	if err == nil {
		text, err = e.vm.Evaluate(node)
	}
	switch {
	case err != nil:
		return Result{}, e.explain(r.File, err)
	case len(text) > maxOutput:
		return Result{}, failure(r.File, "the output is %d MiB, over the limit of %d MiB; render less for one parent", len(text)>>20, maxOutput>>20)
	case r.Value:
		return Result{Value: []byte(text)}, nil
	}
	result, err := flatten(text)
	if err != nil {
		return Result{}, failure(r.File, "%v", err)
	}
	return result, nil
}

// lookup returns the objects, and apart from them the integers that the library must turn into errors.
func (e *evaluator) lookup(args []any) (any, error) {
	words := make([]string, len(args))
	for i, arg := range args {
		words[i], _ = arg.(string)
	}
	got := e.ask(Query{Verb: Verb(words[0]), Resource: words[1], Name: words[2], Selector: words[3], Namespace: words[4]})
	if got.Error != "" {
		return nil, errors.New(got.Error)
	}
	found := make([]any, len(got.Objects))
	for i, data := range got.Objects {
		value, err := decodeNumbers(data)
		if err != nil {
			return nil, err
		}
		inexact := []any{}
		found[i] = map[string]any{"value": toFloats(value, nil, &inexact), "inexact": inexact}
	}
	return found, nil
}

func decodeNumbers(data []byte) (value any, err error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	err = decoder.Decode(&value)
	return value, err
}

// cappedBuffer drops what does not fit, so that tracing in a loop cannot flood the log.
type cappedBuffer struct{ bytes.Buffer }

func (b *cappedBuffer) Write(p []byte) (int, error) {
	if b.Len()+len(p) <= 64<<10 {
		b.Buffer.Write(p)
	}
	return len(p), nil
}
