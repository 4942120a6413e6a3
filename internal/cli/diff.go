package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/jsonnet-controller/jsonnet-controller/internal/display"
	"github.com/jsonnet-controller/jsonnet-controller/internal/engine"
	"github.com/jsonnet-controller/jsonnet-controller/internal/offline"
	"github.com/jsonnet-controller/jsonnet-controller/internal/parents"
	"github.com/jsonnet-controller/jsonnet-controller/internal/preview"
)

type diffCommand struct {
	targetFlags
	projectFlags

	out, errs io.Writer
	verbs     map[preview.Verb]int
	failures  int
}

func newDiff() *cobra.Command {
	c := &diffCommand{verbs: map[preview.Verb]int{}}
	cmd := &cobra.Command{
		Use:   "diff [RESOURCE[/NAME]]",
		Short: "Show what the templates on disk would change in the cluster",
		Long: `Show what the templates on disk would create, change, recreate or prune for every live parent.

The API server tries each change as a dry run, so nothing is written. Secret values are masked. The exit code is 0
for no differences, 1 for differences and 2 for a failure.`,
		Example: `  jsonnet-controller diff
  jsonnet-controller diff webapp/hello -n shop`,
		RunE: func(cmd *cobra.Command, args []string) error {
			c.out, c.errs = cmd.OutOrStdout(), cmd.ErrOrStderr()
			switch err := c.withTemplates(cmd, func(ctx context.Context, p *offline.Project) error { return c.run(ctx, p, args) }); {
			case err != nil || c.failures > 0:
				return &exitError{code: 2, err: err}
			case len(c.verbs) > 0:
				return &exitError{code: 1}
			}
			return nil
		},
	}
	c.bindMany(cmd)
	c.bind(cmd.Flags())
	c.bindLimits(cmd.Flags())
	// Bad usage must not pass for a difference.
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return &exitError{code: 2, err: err} })
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if err := usage(cobra.MaximumNArgs(2))(cmd, args); err != nil {
			return &exitError{code: 2, err: err}
		}
		return nil
	}
	return cmd
}

func (c *diffCommand) run(ctx context.Context, p *offline.Project, args []string) error {
	target, err := c.find(ctx, args)
	if err != nil {
		return err
	}
	v := &preview.Previewer{Client: target.Client, Project: p}
	found, err := c.parents(ctx, v, target)
	if err != nil {
		return err
	}
	if len(args) == 0 {
		c.print("CRD files", v.DiffCRDs(ctx))
	}
	// Each parent has a channel, so that they are worked on together and printed in order.
	results := make([]chan preview.Diff, len(found))
	for i := range results {
		results[i] = make(chan preview.Diff, 1)
	}
	go func() {
		var group errgroup.Group
		group.SetLimit(parentsAtOnce)
		for i, parent := range found {
			group.Go(func() error {
				results[i] <- v.Diff(ctx, parent)
				return nil
			})
		}
	}()
	for i, parent := range found {
		c.progress(fmt.Sprintf("Comparing %d of %s", i+1, count(len(found), "parent")))
		d := <-results[i]
		if c.progress(""); ctx.Err() != nil {
			return ctx.Err()
		}
		c.print(parent.Live.Ref().String(), d)
	}
	fmt.Fprintf(c.out, "%s: %s\n", count(len(found), "parent"), c.summary())
	return nil
}

func (c *diffCommand) parents(ctx context.Context, v *preview.Previewer, target parents.Parent) (found []preview.Parent, err error) {
	watches := v.Project.Watches
	if target.Ref.Kind != "" {
		if watches = v.Watching(target.Resource); len(watches) == 0 {
			return nil, fmt.Errorf("%s has no watch of %s; name a watched resource, or pass --watches", c.watches, target.Resource)
		}
	}
	for _, w := range watches {
		more, err := v.Parents(ctx, w, target.Ref.Namespace, target.Ref.Name)
		if err != nil {
			c.fail(w.Resource, suggestNamespace(err, target))
		}
		found = append(found, more...)
	}
	if target.Ref.Name != "" && len(found)+c.failures == 0 {
		_, err := target.Get(ctx)
		return nil, cmp.Or(err, errors.New(target.Ref.String()+` is not a parent: it is outside the watch's "selector" or "namespaces"`))
	}
	return found, nil
}

func (c *diffCommand) progress(text string) {
	if display.IsTerminal(c.errs) {
		fmt.Fprint(c.errs, "\r\x1b[K", text)
	}
}

func (c *diffCommand) fail(subject string, err error) {
	c.failures++
	fmt.Fprintf(c.errs, "Error: %s: %s\n", subject, engine.Explain(err))
}

func (c *diffCommand) print(subject string, d preview.Diff) {
	palette := display.PaletteFor(c.out)
	for _, change := range d.Differences {
		c.verbs[change.Verb]++
		verb := string(change.Verb)
		if change.Verb == preview.Prune || change.Verb == preview.Recreate {
			verb = strings.ToUpper(verb)
		}
		title := fmt.Sprintf("# %s: %s %s", subject, verb, change.Ref)
		if change.Remark != "" {
			title += " (" + change.Remark + ")"
		}
		oldName, oldText, oldErr := side("live", change, change.Before)
		newName, newText, newErr := side("rendered", change, change.After)
		if err := cmp.Or(oldErr, newErr); err != nil {
			c.fail(subject, err)
		}
		fmt.Fprintf(c.out, "%s\n%s\n", palette.Bold(title), palette.Diff(oldName, newName, oldText, newText))
	}
	for _, note := range d.Notes {
		fmt.Fprintf(c.out, "%s\n\n", palette.Yellow("# "+subject+": "+note))
	}
	for _, err := range d.Errors {
		c.fail(subject, err)
	}
}

func side(prefix string, change preview.Difference, content map[string]any) (name, text string, err error) {
	if content == nil {
		return "/dev/null", "", nil
	}
	text, err = display.YAML(content)
	return prefix + "/" + change.Ref.Kind + "/" + change.Ref.Key(), text, err
}

func (c *diffCommand) summary() string {
	if len(c.verbs)+c.failures == 0 {
		return "no differences"
	}
	var parts []string
	for _, verb := range []preview.Verb{preview.Create, preview.Change, preview.Recreate, preview.Prune, preview.Adopt, preview.Release} {
		if rare := verb == preview.Adopt || verb == preview.Release; !rare || c.verbs[verb] > 0 {
			parts = append(parts, fmt.Sprintf("%d to %s", c.verbs[verb], verb))
		}
	}
	if c.failures > 0 {
		parts = append(parts, count(c.failures, "error"))
	}
	return strings.Join(parts, ", ")
}
