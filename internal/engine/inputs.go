package engine

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/google/go-jsonnet/ast"
)

// setInputs passes the parent as a syntax tree of literals. Its values are never parsed as Jsonnet, so they
// cannot become code.
func (e *evaluator) setInputs(parent []byte) error {
	if parent == nil {
		for _, name := range []string{"name", "namespace", "spec", "object"} {
			e.vm.ExtNode(name, errorNode(fmt.Sprintf("%q cannot be read here: this file is rendered without a parent", name)))
		}
		return nil
	}
	value, err := decodeNumbers(parent)
	if err != nil {
		return err
	}
	content, _ := value.(map[string]any)
	meta, _ := content["metadata"].(map[string]any)
	name, _ := meta["name"].(string)
	namespace, _ := meta["namespace"].(string)
	whole := e.noteRead
	whole.BranchTrue = literal(content, nil)
	e.vm.ExtVar("name", name)
	e.vm.ExtVar("namespace", namespace)
	e.vm.ExtNode("spec", literal(content["spec"], []any{"spec"}))
	e.vm.ExtNode("object", &whole)
	return nil
}

func literal(value any, path []any) ast.Node {
	switch value := value.(type) {
	case bool:
		return &ast.LiteralBoolean{Value: value}
	case string:
		return stringNode(value)
	case json.Number:
		if !exact(value) {
			// Fields are lazy, so only a template that reads this one fails.
			return errorNode(inexactMessage(path))
		}
		return &ast.LiteralNumber{OriginalString: string(value)}
	case []any:
		array := &ast.Array{Elements: make([]ast.CommaSeparatedExpr, len(value))}
		for i, item := range value {
			array.Elements[i].Expr = literal(item, append(path, i))
		}
		return array
	case map[string]any:
		object := &ast.DesugaredObject{Fields: make(ast.DesugaredObjectFields, 0, len(value))}
		for key, item := range value {
			object.Fields = append(object.Fields, ast.DesugaredObjectField{
				Name: stringNode(key), Body: literal(item, append(path, key)), Hide: ast.ObjectFieldInherit})
		}
		return object
	}
	return &ast.LiteralNull{}
}

func stringNode(text string) ast.Node { return &ast.LiteralString{Value: text, Kind: ast.StringDouble} }

func errorNode(message string) ast.Node { return &ast.Error{Expr: stringNode(message)} }

// toFloats converts a looked-up value's numbers in place, and lists those that would change.
func toFloats(value any, path []any, inexact *[]any) any {
	switch value := value.(type) {
	case json.Number:
		if !exact(value) {
			*inexact = append(*inexact, map[string]any{"path": slices.Clone(path), "message": inexactMessage(path)})
		}
		number, _ := value.Float64()
		return number
	case []any:
		for i, item := range value {
			value[i] = toFloats(item, append(path, i), inexact)
		}
	case map[string]any:
		for key, item := range value {
			value[key] = toFloats(item, append(path, key), inexact)
		}
	}
	return value
}

// exact is false for an integer beyond 2^53, where a float64 starts to skip some.
func exact(number json.Number) bool {
	if len(number) < 16 || strings.ContainsAny(string(number), ".eE") {
		return true
	}
	integer, err := strconv.ParseInt(string(number), 10, 64)
	return err == nil && integer <= 1<<53 && integer >= -(1<<53)
}

func inexactMessage(path []any) string {
	return fmt.Sprintf("%s is an integer above 2^53, which Jsonnet cannot hold exactly; store it as a string", strings.TrimPrefix(formatPath(path), "."))
}

var identifier = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// formatPath writes keys and indexes as Jsonnet would: .web["a-b"][0].
func formatPath(path []any) string {
	var text strings.Builder
	for _, step := range path {
		if key, ok := step.(string); ok && identifier.MatchString(key) {
			text.WriteString("." + key)
		} else {
			fmt.Fprintf(&text, "[%#v]", step)
		}
	}
	return text.String()
}
