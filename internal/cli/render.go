package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/jsonnet-controller/jsonnet-controller/internal/display"
	"github.com/jsonnet-controller/jsonnet-controller/internal/engine"
	"github.com/jsonnet-controller/jsonnet-controller/internal/offline"
	"github.com/jsonnet-controller/jsonnet-controller/internal/source"
)

type renderCommand struct {
	projectFlags
	output, namespace string
}

func newRender() *cobra.Command {
	c := &renderCommand{}
	cmd := &cobra.Command{
		Use:   "render FILE...|-",
		Short: "Print the children of the parents in a file, with no cluster",
		Long: `Print the children of the parents in a file, with no cluster.

Every document that a watch selects is a parent, and gets its CRD's defaults. Look-ups see all the documents.
Nothing is printed unless every parent renders.`,
		Example: `  jsonnet-controller render examples/webapp/sample.yaml
  kubectl get webapps -A -o yaml | jsonnet-controller render - -o json`,
		Args: usage(cobra.MinimumNArgs(1)),
		RunE: func(cmd *cobra.Command, files []string) error {
			if c.output != "yaml" && c.output != "json" {
				return fmt.Errorf("--output must be yaml or json, not %q", c.output)
			}
			return c.withTemplates(cmd, func(ctx context.Context, p *offline.Project) error { return c.run(ctx, cmd, p, files) })
		},
	}
	c.bind(cmd.Flags())
	c.bindLimits(cmd.Flags())
	cmd.Flags().StringVarP(&c.output, "output", "o", "yaml", "The format: yaml, or json for a List")
	cmd.Flags().StringVarP(&c.namespace, "namespace", "n", "default", "The namespace of documents that have none")
	return cmd
}

func (c *renderCommand) run(ctx context.Context, cmd *cobra.Command, p *offline.Project, files []string) error {
	var documents []map[string]any
	for _, file := range files {
		more, err := readDocuments(file, cmd.InOrStdin())
		if err != nil {
			return err
		}
		documents = append(documents, more...)
	}
	p.Namespace = cmp.Or(c.namespace, p.Namespace)
	cluster, err := p.Cluster(documents)
	if err != nil {
		return err
	}
	parents, err := cluster.Parents(p.Watches...)
	if err != nil {
		return err
	}
	children, failed := []map[string]any{}, false
	for _, parent := range parents {
		manifest, err := parent.Manifest(ctx)
		if ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil {
			cmd.PrintErrf("Error: %s: %s\n", parent.Ref(), engine.Explain(err))
			failed = true
			continue
		}
		for _, message := range manifest.Pending {
			cmd.PrintErrf("%s is pending: %s\n", parent.Ref(), message)
		}
		for _, child := range manifest.Children {
			children = append(children, child.Content)
		}
	}
	if failed {
		return &exitError{code: 1}
	}
	if c.output == "json" {
		return printJSON(cmd.OutOrStdout(), map[string]any{"apiVersion": "v1", "kind": "List", "items": children})
	}
	text, err := display.YAML(children...)
	if err == nil {
		_, err = io.WriteString(cmd.OutOrStdout(), text)
	}
	return err
}

func readDocuments(file string, stdin io.Reader) (documents []map[string]any, err error) {
	var data []byte
	if file == "-" {
		file = "standard input"
		data, err = source.ReadAll(stdin, source.MaxInput)
	} else {
		data, err = new(source.Disk).ReadFile(file, source.MaxInput)
	}
	if err == nil {
		documents, err = source.Documents(data)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return documents, nil
}

func printJSON(out io.Writer, value any) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}
