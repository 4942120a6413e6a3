package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
)

func newSync() *cobra.Command {
	var target targetFlags
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:   "sync RESOURCE/NAME",
		Short: "Apply a parent's children again, and wait for the result",
		Long: `Apply a parent's children again, and wait for the result.

It succeeds when the parent is ready, and fails as soon as it is stalled. Where the watch writes no status, it waits
for one pass and not for readiness. It fails on a parent that is suspended, is being deleted, or has neither marks
nor a status from a manager.`,
		Example: "  jsonnet-controller sync webapp/hello -n shop --timeout 30s",
		RunE: func(cmd *cobra.Command, args []string) error {
			if timeout <= 0 {
				return errors.New("--timeout must be positive, such as 30s or 10m")
			}
			ctx, cancel := context.WithTimeout(cmd.Context(), timeout)
			defer cancel()
			parent, err := target.findOne(ctx, args)
			if err != nil {
				return err
			}
			result, err := parent.Sync(ctx, func(obstacle string) { cmd.PrintErrln("Waiting:", obstacle) })
			if err == nil {
				fmt.Fprintf(cmd.OutOrStdout(), "%s synced: %s\n", parent.Ref, result)
			}
			return err
		},
	}
	target.bindOne(cmd)
	cmd.Flags().DurationVar(&timeout, "timeout", 2*time.Minute, "Give up waiting after this long")
	return cmd
}
