package display

import (
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/jsonnet-controller/jsonnet-controller/internal/source"
)

// An expected file that did not read back would fail its fixture straight after --update.
func TestYAMLReadsBack(t *testing.T) {
	awkward := rapid.SampledFrom([]string{"\n", " ", "\t", "---", "...", "<<", "yes", "n", "~", "1e3", "0o7", "012", "1_0", "1:30", "=", "2026-01-31", "#", ": ", "- ", "é", "😀", "\r", "\u0085", "\u2028", "\ufeff", "\x00", "a"})
	text := rapid.OneOf(rapid.String(), rapid.Map(rapid.SliceOfN(awkward, 0, 4), func(parts []string) string { return strings.Join(parts, "") }))
	rapid.Check(t, func(t *rapid.T) {
		s := text.Draw(t, "text")
		value := map[string]any{"list": []any{s, map[string]any{s: s}}, "number": rapid.Int64().Draw(t, "number"), "z": s}
		written, err := YAML(value, value)
		if err != nil {
			t.Fatal(err)
		}
		if read, err := source.Values([]byte(written)); err != nil || !reflect.DeepEqual(read, []any{value, value}) {
			t.Fatalf("read %#v (%v) from:\n%s", read, err, written)
		}
	})
}

func TestDiffIsOnlyColouredOnRequest(t *testing.T) {
	if got, want := PaletteFor(&strings.Builder{}).Diff("a", "b", "1\n", "2\n"), "--- a\n+++ b\n@@ -1 +1 @@\n-1\n+2\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if got := Palette(true).Diff("a", "b", "1\n", "2\n"); !strings.HasSuffix(got, "\x1b[31m-1\x1b[0m\n\x1b[32m+2\x1b[0m\n") {
		t.Errorf("got %q", got)
	}
}
