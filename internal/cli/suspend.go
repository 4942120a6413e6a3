package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/jsonnet-controller/jsonnet-controller/internal/parents"
)

func newSuspend() *cobra.Command {
	return onOneParent(parents.Parent.Suspend, "suspended", &cobra.Command{
		Use:   "suspend RESOURCE/NAME",
		Short: "Stop applying and pruning a parent's children",
		Long: `Stop applying and pruning a parent's children, until it is resumed.

Deleting a suspended parent leaves its children and runs no handler, which is the way out of a stuck deletion.`,
		Example: "  jsonnet-controller suspend webapp/hello -n shop",
	})
}

// onOneParent completes a command that makes one edit and says so.
func onOneParent(edit func(parents.Parent, context.Context) error, done string, cmd *cobra.Command) *cobra.Command {
	var target targetFlags
	target.bindOne(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		parent, err := target.findOne(cmd.Context(), args)
		if err == nil {
			err = edit(parent, cmd.Context())
		}
		if err == nil {
			fmt.Fprintln(cmd.OutOrStdout(), parent.Ref, done)
		}
		return err
	}
	return cmd
}
