package scaffold

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
	"go.yaml.in/yaml/v3"
)

type entry struct{ resource, directory string }

func (e entry) oneLine() string {
	return fmt.Sprintf(`{ "resource": %q, "directory": %q }`, e.resource, e.directory)
}

// addEntry only inserts text into a valid watches file, so that all that was there stays as it was written.
func addEntry(text string, e entry) string {
	value, err := hujson.Parse([]byte(text + "\n"))
	if list, ok := value.Value.(*hujson.Array); err == nil && ok {
		return addToJSON(text, list, value.EndOffset-1, e)
	}
	return addToYAML(text, e)
}

// addToJSON follows the layout of the last entry. End is the offset of the closing bracket.
func addToJSON(text string, list *hujson.Array, end int, e entry) string {
	// The entry goes behind any comment that follows the last one.
	at := len(strings.TrimRight(text[:end], " \t\n"))
	if len(list.Elements) == 0 {
		return text[:at] + "\n  " + e.oneLine() + "\n" + text[end:]
	}
	last := list.Elements[len(list.Elements)-1]
	added, indent := e.oneLine(), indentAt(text, last.StartOffset)
	if fields, ok := last.Value.(*hujson.Object); ok && strings.Contains(text[last.StartOffset:fields.Members[0].Name.StartOffset], "\n") {
		inner := indentAt(text, fields.Members[0].Name.StartOffset)
		added = fmt.Sprintf("{\n%s\"resource\": %q,\n%[1]s\"directory\": %[3]q\n%s}", inner, e.resource, e.directory, indent)
	}
	if strings.Contains(text[last.EndOffset:end], "\n") {
		added = "\n" + indent + added
	} else {
		added = " " + added
	}
	if trailingComma := last.AfterExtra != nil; trailingComma {
		return text[:at] + added + "," + text[at:]
	}
	return text[:last.EndOffset] + "," + text[last.EndOffset:at] + added + text[at:]
}

func indentAt(text string, offset int) string {
	line := text[strings.LastIndex(text[:offset], "\n")+1:]
	return line[:len(line)-len(strings.TrimLeft(line, " \t"))]
}

var documentMarker = regexp.MustCompile(`^(---|\.\.\.)(\s|$)`)

func addToYAML(text string, e entry) string {
	var list yaml.Node
	for decoder := yaml.NewDecoder(strings.NewReader(text)); list.Kind != yaml.SequenceNode; {
		var document yaml.Node
		if decoder.Decode(&document) != nil {
			return text
		}
		list = *document.Content[0]
	}
	lines := strings.SplitAfter(strings.TrimSuffix(text, "\n")+"\n", "\n")
	first := lines[list.Line-1]
	if list.Style&yaml.FlowStyle != 0 {
		// The parser tells where a list opens, and not where it closes.
		lines[list.Line-1] = strings.Replace(first, "[", fmt.Sprintf("[{resource: %s, directory: %q}, ", e.resource, e.directory), 1)
		return strings.Join(lines, "")
	}
	at := len(lines)
	if i := slices.IndexFunc(lines[list.Line:], documentMarker.MatchString); i >= 0 {
		at = list.Line + i
	}
	added := fmt.Sprintf("%s- resource: %s\n%[1]s  directory: %[3]q\n", indentAt(first, 0), e.resource, e.directory)
	return strings.Join(slices.Insert(lines, at, added), "")
}
