package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/jsonnet-controller/jsonnet-controller/internal/display"
	"github.com/jsonnet-controller/jsonnet-controller/internal/engine"
	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
	"github.com/jsonnet-controller/jsonnet-controller/internal/offline"
	"github.com/jsonnet-controller/jsonnet-controller/internal/preview"
	"github.com/jsonnet-controller/jsonnet-controller/pkg/ready"
)

type treeCommand struct {
	targetFlags
	projectFlags
	output string
}

func newTree() *cobra.Command {
	c := &treeCommand{}
	cmd := &cobra.Command{
		Use:   "tree RESOURCE/NAME",
		Short: "Show a parent's children by wave, and why it is not ready",
		Long: `Show a parent's children by wave, their readiness, and why the parent is not ready.

With the watches file at hand, it also says what each child that is held back waits for. Without one, it goes by
the parent's inventory.`,
		Example: `  jsonnet-controller tree webapp/hello -n shop
  jsonnet-controller tree namespace/shop -o json`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if c.output != "text" && c.output != "json" {
				return fmt.Errorf("--output must be text or json, not %q", c.output)
			}
			if _, err := os.Stat(c.watches); errors.Is(err, fs.ErrNotExist) && !cmd.Flags().Changed("watches") {
				return c.run(cmd, nil, args)
			}
			return c.withTemplates(cmd, func(_ context.Context, p *offline.Project) error { return c.run(cmd, p, args) })
		},
	}
	c.bindOne(cmd)
	c.bind(cmd.Flags())
	c.bindLimits(cmd.Flags())
	cmd.Flags().StringVarP(&c.output, "output", "o", "text", "The format: text or json")
	return cmd
}

func (c *treeCommand) run(cmd *cobra.Command, p *offline.Project, args []string) error {
	ctx := cmd.Context()
	target, err := c.findOne(ctx, args)
	if err != nil {
		return err
	}
	live, err := target.Get(ctx)
	if err != nil {
		return err
	}
	v := &preview.Previewer{Client: target.Client, Project: p}
	tree, problem, err := v.Tree(ctx, target.Resource, live)
	if problem != nil {
		cmd.PrintErrln("Going by the inventory, since the template fails:", engine.Explain(problem))
	}
	switch {
	case err != nil:
		return err
	case c.output == "json":
		return printJSON(cmd.OutOrStdout(), tree)
	}
	return printTree(cmd.OutOrStdout(), tree)
}

func printTree(out io.Writer, t preview.Tree) error {
	palette := display.PaletteFor(out)
	verdict := palette.Green("Ready")
	if !t.Ready {
		verdict = palette.Yellow("Not ready") + fmt.Sprintf(" (%s): %s", t.Reason, t.Message)
	}
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for i, n := range t.Children {
		last, wave, ref := i == len(t.Children)-1, "", object.Ref(n.Identity)
		branch := "├─"
		if last {
			branch = "└─"
		}
		if i == 0 || t.Children[i-1].Wave != n.Wave {
			wave = fmt.Sprint("wave ", n.Wave)
		}
		if ref.Namespace == t.Namespace {
			ref.Namespace = ""
		}
		// Every state gets some colour, so that the codes take the same room in each row.
		paint := palette.Yellow
		switch n.State {
		case preview.State(ready.Ready):
			paint, n.Message = palette.Green, ""
		case preview.State(ready.Failed), preview.Conflict:
			paint = palette.Red
		}
		fmt.Fprintf(table, "%s %s\t%s\t%s\t%s\n", branch, wave, ref, paint(string(n.State)), strings.Join(strings.Fields(n.Message), " "))
	}
	err := table.Flush()
	fmt.Fprintf(out, "%s  %s\n", palette.Bold(object.Ref(t.Identity).String()), verdict)
	for line := range strings.Lines(text.String()) {
		fmt.Fprintln(out, strings.TrimRight(line, " \n"))
	}
	return err
}
