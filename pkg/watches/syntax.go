package watches

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tailscale/hujson"
	"go.yaml.in/yaml/v3"

	"github.com/jsonnet-controller/jsonnet-controller/internal/source"
)

var lineInError = regexp.MustCompile(`^(?:hujson|yaml): line (\d+)(?:, column \d+)?: `)

// parse reads JSON with comments and trailing commas, or else YAML, into one kind of tree that knows its lines.
// It returns nil after reporting a problem.
func (d *decoder) parse(text []byte) *yaml.Node {
	// A line comment needs its newline.
	value, jsonErr := hujson.Parse(append(slices.Clone(text), '\n'))
	if jsonErr == nil {
		return fromJSON(value, lineStarts(text))
	}
	node, err := parseYAML(text)
	// YAML would take a broken JSON file's "// comment" for part of a key. A "# comment" does mean YAML.
	if looksLikeJSON(text) && (err != nil || bytes.Contains(text, []byte(`"resource"`)) && !strings.Contains(jsonErr.Error(), "'#'")) {
		err = jsonErr
	}
	if err != nil {
		line, message := 1, err.Error()
		if match := lineInError.FindStringSubmatch(message); match != nil {
			line, _ = strconv.Atoi(match[1])
			message = message[len(match[0]):]
		}
		d.report(line, "%s%s", strings.TrimPrefix(message, "yaml: "), source.Hint(text))
		return nil
	}
	return node
}

func looksLikeJSON(text []byte) bool {
	text = bytes.TrimSpace(text)
	return len(text) > 0 && strings.ContainsRune("[{/", rune(text[0]))
}

func parseYAML(text []byte) (*yaml.Node, error) {
	var found *yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF) && found == nil:
			return nil, errors.New("the file is empty; write [] for no watches")
		case errors.Is(err, io.EOF):
			return found, nil
		case err != nil:
			return nil, err
		case document.Content[0].Tag == "!!null":
		case found != nil:
			return nil, errors.New("the file has several YAML documents; put all watches in one list")
		default:
			found = document.Content[0]
		}
	}
}

func lineStarts(text []byte) []int {
	starts := []int{0}
	for i, b := range text {
		if b == '\n' {
			starts = append(starts, i+1)
		}
	}
	return starts
}

func fromJSON(value hujson.Value, starts []int) *yaml.Node {
	line, _ := slices.BinarySearch(starts, value.StartOffset+1)
	node := &yaml.Node{Kind: yaml.ScalarNode, Line: line}
	switch v := value.Value.(type) {
	case *hujson.Array:
		node.Kind, node.Tag = yaml.SequenceNode, "!!seq"
		for _, element := range v.Elements {
			node.Content = append(node.Content, fromJSON(element, starts))
		}
	case *hujson.Object:
		node.Kind, node.Tag = yaml.MappingNode, "!!map"
		for _, member := range v.Members {
			node.Content = append(node.Content, fromJSON(member.Name, starts), fromJSON(member.Value, starts))
		}
	case hujson.Literal:
		node.Value = v.String()
		switch v.Kind() {
		case '"':
			node.Tag, node.Style = "!!str", yaml.DoubleQuotedStyle
		case 't', 'f':
			node.Tag = "!!bool"
		case 'n':
			node.Tag = "!!null"
		default:
			node.Tag = "!!int"
		}
	}
	return node
}

func follow(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// members returns a mapping's keys and values, followed by those that YAML's "<<" adds to them.
func members(node *yaml.Node, visited map[*yaml.Node]bool) (pairs [][]*yaml.Node) {
	if visited[node] {
		return nil
	}
	visited[node] = true
	var merged [][]*yaml.Node
	for pair := range slices.Chunk(node.Content, 2) {
		sources := []*yaml.Node{follow(pair[1])}
		if sources[0].Kind == yaml.SequenceNode {
			sources = sources[0].Content
		}
		if pair[0].Tag != "!!merge" || slices.ContainsFunc(sources, func(n *yaml.Node) bool { return follow(n).Kind != yaml.MappingNode }) {
			pairs = append(pairs, pair)
			continue
		}
		for _, mapping := range sources {
			merged = append(merged, members(follow(mapping), visited)...)
		}
	}
	set := map[string]bool{}
	for _, pair := range pairs {
		set[pair[0].Value] = true
	}
	for _, pair := range merged {
		if !set[pair[0].Value] {
			pairs, set[pair[0].Value] = append(pairs, pair), true
		}
	}
	return pairs
}
