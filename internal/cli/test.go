package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/jsonnet-controller/jsonnet-controller/internal/display"
	"github.com/jsonnet-controller/jsonnet-controller/internal/engine"
	"github.com/jsonnet-controller/jsonnet-controller/internal/fixture"
	"github.com/jsonnet-controller/jsonnet-controller/internal/offline"
)

type testCommand struct {
	projectFlags
	update bool
	out    io.Writer
}

func newTest() *cobra.Command {
	c := &testCommand{}
	cmd := &cobra.Command{
		Use:   "test",
		Short: "Check the templates against their fixtures, with no cluster",
		Long: `Check the templates against their fixtures, with no cluster.

Each tests/NAME.yaml in a template directory is rendered, and its children, status and handlers, or its error, are
compared with tests/NAME.expected.yaml. It is a failure if there are no fixtures at all.`,
		Example: `  jsonnet-controller test
  jsonnet-controller test --update`,
		Args: usage(cobra.NoArgs),
		RunE: func(cmd *cobra.Command, _ []string) error {
			c.out = cmd.OutOrStdout()
			return c.withTemplates(cmd, c.run)
		},
	}
	c.bind(cmd.Flags())
	c.bindLimits(cmd.Flags())
	cmd.Flags().BoolVar(&c.update, "update", false, "Write what is rendered to the expected files that differ")
	return cmd
}

func (c *testCommand) run(ctx context.Context, p *offline.Project) error {
	fixtures, err := p.Fixtures()
	if err != nil {
		return err
	}
	if len(fixtures) == 0 {
		return errors.New("there are no fixtures; save a parent as tests/NAME.yaml in a template directory, and run this with --update")
	}
	palette, failed := display.PaletteFor(c.out), 0
	for _, f := range fixtures {
		verdict, problem := c.check(ctx, p, f, palette)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if problem == "" {
			fmt.Fprintln(c.out, palette.Green(verdict), relative(f.Path))
			continue
		}
		failed++
		fmt.Fprintln(c.out, palette.Red("FAIL"), relative(f.Path))
		for line := range strings.Lines(strings.TrimSuffix(problem, "\n") + "\n") {
			fmt.Fprint(c.out, "    ", line)
		}
	}
	if failed > 0 {
		return fmt.Errorf("%d of %s failed", failed, count(len(fixtures), "fixture"))
	}
	fmt.Fprintln(c.out, count(len(fixtures), "fixture"), "passed")
	return nil
}

// check returns either a word for how the fixture passed, or why it did not.
func (c *testCommand) check(ctx context.Context, p *offline.Project, f offline.Fixture, palette display.Palette) (verdict, problem string) {
	result, err := fixture.Compare(ctx, p, f)
	switch {
	case err != nil:
		return "", engine.Explain(err)
	case result.Passed():
		return "ok  ", ""
	case c.update:
		if err := result.Update(); err != nil {
			return "", err.Error()
		}
		return "updated", ""
	case result.Missing:
		return "", relative(f.Expected()) + " does not exist; write it with --update"
	}
	return "", palette.Diff(relative(f.Expected()), "rendered", result.Want, result.Got) + "If the change is intended, accept it with --update."
}
