// Package display turns objects and their differences into text for people.
package display

import (
	"io"
	"os"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"go.yaml.in/yaml/v3"
	"golang.org/x/term"
)

// YAML returns the values as a stream of documents, laid out as kubectl does but with long lines left whole.
func YAML[T any](values ...T) (string, error) {
	documents := make([]string, len(values))
	for i, value := range values {
		var text strings.Builder
		encoder := yaml.NewEncoder(&text)
		encoder.SetIndent(2)
		encoder.CompactSeqIndent()
		if err := encoder.Encode(quoteFragile(value)); err != nil {
			return "", err
		}
		documents[i] = text.String()
	}
	return strings.Join(documents, "---\n"), nil
}

// quoted is a string that the encoder must not choose a style for.
type quoted string

func (q quoted) MarshalYAML() (any, error) {
	return &yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Value: string(q)}, nil
}

// quoteFragile copies a value, and marks the strings that would not be read back as they were: the encoder gets a
// block that starts with white space wrong, and leaves the merge key bare.
func quoteFragile(value any) any {
	switch value := value.(type) {
	case string:
		if value == "<<" || strings.TrimLeft(value, " \t\n") != value || strings.ContainsAny(value, "\u0085\u2028\u2029") {
			return quoted(value)
		}
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = quoteFragile(item)
		}
		return items
	case map[string]any:
		fields := make(map[any]any, len(value))
		for key, item := range value {
			fields[quoteFragile(key)] = quoteFragile(item)
		}
		return fields
	}
	return value
}

// IsTerminal reports whether a person is watching w.
func IsTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
}

// Palette colours text if it is true.
type Palette bool

// PaletteFor has colours on a terminal, unless $NO_COLOR is set.
func PaletteFor(w io.Writer) Palette { return Palette(IsTerminal(w) && os.Getenv("NO_COLOR") == "") }

func (p Palette) paint(code, text string) string {
	if !p {
		return text
	}
	return "\x1b[" + code + "m" + text + "\x1b[0m"
}

// The styles.
func (p Palette) Bold(text string) string   { return p.paint("1", text) }
func (p Palette) Red(text string) string    { return p.paint("31", text) }
func (p Palette) Green(text string) string  { return p.paint("32", text) }
func (p Palette) Yellow(text string) string { return p.paint("33", text) }

// Diff returns a unified diff, or "" for equal texts.
func (p Palette) Diff(oldName, newName, oldText, newText string) string {
	var out strings.Builder
	for line := range strings.Lines(udiff.Unified(oldName, newName, oldText, newText)) {
		switch line = strings.TrimSuffix(line, "\n"); {
		case strings.HasPrefix(line, "-"):
			line = p.Red(line)
		case strings.HasPrefix(line, "+"):
			line = p.Green(line)
		case strings.HasPrefix(line, "@"):
			line = p.paint("36", line)
		}
		out.WriteString(line + "\n")
	}
	return out.String()
}
