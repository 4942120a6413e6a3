package object_test

import (
	"testing"

	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
)

func TestRedact(t *testing.T) {
	var r object.Redactor
	r.Learn(map[string]any{"data": map[string]any{"a": "aHVudGVyMgo="}, "stringData": map[string]any{"b": `say "<hi>"`, "short": "a", "empty": ""}})
	for text, want := range map[string]string{
		"got aHVudGVyMgo= and xhunter2x":      "got *** and x***x",
		`got "say \"<hi>\"" and "hunter2\n"`:  `got "***" and "***"`,
		`got "say \"\u003chi\u003e\""`:        `got "***"`,
		`an invalid value "a" at data.a, aaa`: `an invalid value "***" at data.***, aaa`,
	} {
		if got := r.Redact(text); got != want {
			t.Errorf("%s became %s, want %s", text, got, want)
		}
	}
}
