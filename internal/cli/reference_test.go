package cli

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/jsonnet-controller/jsonnet-controller/internal/display"
)

var update = flag.Bool("update", false, "write docs/cli.md")

func TestReferenceIsCurrent(t *testing.T) {
	const path = "../../docs/cli.md"
	want := reference(NewRoot())
	if *update {
		if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	have, err := os.ReadFile(path)
	if err != nil || string(have) != want {
		t.Fatalf("docs/cli.md is stale (%v); run `make docs`\n%s", err, display.Palette(false).Diff(path, "generated", string(have), want))
	}
}

func TestEveryCommandHasAnExample(t *testing.T) {
	root := NewRoot()
	for _, cmd := range append(root.Commands(), root) {
		if !cmd.Hidden && !strings.Contains(cmd.Example, cmd.CommandPath()) {
			t.Errorf("the help of %q has no example that uses it", cmd.CommandPath())
		}
	}
}

func reference(root *cobra.Command) string {
	var index, sections strings.Builder
	for _, cmd := range root.Commands() {
		if cmd.Hidden {
			continue
		}
		fmt.Fprintf(&index, "| [`%s`](#%[1]s) | %s |\n", cmd.Name(), cmd.Short)
		example := strings.TrimPrefix(strings.ReplaceAll(cmd.Example, "\n  ", "\n"), "  ")
		fmt.Fprintf(&sections, "\n## %s\n\n```\n%s\n```\n\n%s\n\n```sh\n%s\n```\n%s", cmd.Name(), cmd.UseLine(), cmp.Or(cmd.Long, cmd.Short+"."), example, flagTable(cmd))
	}
	return "# Command line\n\n<!-- Written by `make docs` from the commands' help in internal/cli. -->\n\n" +
		"Results go to stdout and errors to stderr. The exit code is 0 on success and 1 on failure, except for [`diff`](#diff).\n\n" +
		"| Command | Does |\n|---|---|\n" + index.String() + sections.String()
}

func flagTable(cmd *cobra.Command) string {
	var rows strings.Builder
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		if f.Hidden {
			return
		}
		name, fallback := "`--"+f.Name+"`", ""
		if f.Shorthand != "" {
			name = "`-" + f.Shorthand + "`, " + name
		}
		if f.DefValue != "" && f.DefValue != "false" && f.DefValue != "[]" {
			fallback = "`" + f.DefValue + "`"
		}
		fmt.Fprintf(&rows, "| %s | %s | %s |\n", name, fallback, strings.NewReplacer("|", `\|`, "\n", " ").Replace(f.Usage))
	})
	if rows.Len() == 0 {
		return ""
	}
	return "\n| Flag | Default | Meaning |\n|---|---|---|\n" + rows.String()
}
