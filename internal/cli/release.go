package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/jsonnet-controller/jsonnet-controller/internal/cluster"
	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
	"github.com/jsonnet-controller/jsonnet-controller/internal/parents"
)

// parentsAtOnce keeps a command over many parents quick without crowding out the API server's other clients.
const parentsAtOnce = 8

type releaseCommand struct {
	targetFlags
	watch string
}

func newRelease() *cobra.Command {
	c := &releaseCommand{}
	cmd := &cobra.Command{
		Use:   "release RESOURCE[/NAME]",
		Short: "Remove the controller's finalizer and inventory, and delete nothing",
		Long: `Remove the controller's finalizer and inventory from parents, and its owner references from their children.

It is for uninstalling, deletes nothing and needs no watches file. Stop the manager or remove the watch first, or
the marks come back.`,
		Example: `  jsonnet-controller release webapps.example.com
  jsonnet-controller release secret/registry -n shop --name secret-sync`,
		RunE: c.run,
	}
	c.bindMany(cmd)
	cmd.Flags().StringVar(&c.watch, "name", "", "Only remove the marks of the watch with this name (default all)")
	return cmd
}

func (c *releaseCommand) run(cmd *cobra.Command, args []string) error {
	ctx := cmd.Context()
	target, err := c.find(ctx, args)
	if err != nil {
		return err
	}
	marked, err := markedParents(ctx, target)
	if err != nil {
		return err
	}
	var mu sync.Mutex
	var failures error
	released := 0
	var group errgroup.Group
	group.SetLimit(parentsAtOnce)
	for _, live := range marked {
		group.Go(func() error {
			parent := target
			parent.Ref = live.Ref()
			watches, err := parent.Release(ctx, live, c.watch)
			mu.Lock()
			defer mu.Unlock()
			if failures = errors.Join(failures, err); len(watches) > 0 {
				released++
				fmt.Fprintf(cmd.OutOrStdout(), "%s released from %s\n", parent.Ref, strings.Join(watches, ", "))
			}
			return ctx.Err()
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	fmt.Fprintln(cmd.OutOrStdout(), count(released, "parent"), "released")
	return failures
}

func markedParents(ctx context.Context, target parents.Parent) (marked []*object.Live, err error) {
	if target.Ref.Name != "" {
		live, err := target.Get(ctx)
		return []*object.Live{live}, err
	}
	err = target.Client.EachMetadata(ctx, cluster.Selection{Resource: target.Resource, Namespace: target.Ref.Namespace}, func(live *object.Live) {
		if len(parents.Marks(live)) > 0 {
			marked = append(marked, live)
		}
	})
	return marked, suggestNamespace(err, target)
}

func suggestNamespace(err error, target parents.Parent) error {
	if apierrors.IsForbidden(err) && target.Ref.Namespace == "" {
		return fmt.Errorf("%w; if you may only use one namespace, pass -n", err)
	}
	return err
}
