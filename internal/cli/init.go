package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/jsonnet-controller/jsonnet-controller/internal/scaffold"
)

func newInit() *cobra.Command {
	var o scaffold.Operator
	cmd := &cobra.Command{
		Use:   "init KIND.GROUP",
		Short: "Add a working operator for a new kind",
		Long: `Add a working operator for a new kind: a directory with a CRD, a manifest and a passing fixture, and its entry in
the watches file. An existing watches file keeps its comments and layout, and nothing is overwritten.`,
		Example:           "  jsonnet-controller init Website.example.com",
		Args:              usage(cobra.ExactArgs(1)),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			o.Name = args[0]
			written, err := o.Create(cmd.Context())
			if err != nil {
				return err
			}
			out, flag := cmd.OutOrStdout(), ""
			for _, path := range written {
				fmt.Fprintln(out, "wrote", relative(path))
			}
			if cmd.Flags().Changed("watches") {
				flag = " --watches " + o.Watches
			}
			fmt.Fprintf(out, "\nCheck it with `jsonnet-controller test%s`, and start it with `jsonnet-controller run%[1]s`.\n", flag)
			return nil
		},
	}
	cmd.Flags().StringVar(&o.Watches, "watches", "watches.json", "Path to the watches file, which is created if need be")
	cmd.Flags().StringVar(&o.Directory, "directory", "", "The new directory, relative to the watches file (default the kind in lower case)")
	return cmd
}
