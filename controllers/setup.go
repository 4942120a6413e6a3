// Package controllers adds jsonnet-controller's reconcilers to a controller-runtime manager: one for each entry of
// a watches file, started and stopped as the file changes.
//
// A pass over a parent flows one way: load, hook, render, record, apply, prune, handlers, status. It never waits
// for the cluster. Whatever it could not finish, a later pass does, woken by a watch or a timer, and all that a
// later pass must know is on the parent before it matters.
package controllers

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	runtimemetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/jsonnet-controller/jsonnet-controller/internal/cache"
	"github.com/jsonnet-controller/jsonnet-controller/internal/cluster"
	"github.com/jsonnet-controller/jsonnet-controller/internal/engine"
	"github.com/jsonnet-controller/jsonnet-controller/internal/metrics"
	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
	"github.com/jsonnet-controller/jsonnet-controller/internal/project"
	"github.com/jsonnet-controller/jsonnet-controller/pkg/watches"
)

// Options configures the reconcilers. Only Watches is required.
type Options struct {
	// Watches is the path of watches.json.
	Watches string
	// ControllerName is the default name of a watch. It defaults to watches.DefaultName.
	ControllerName string
	// Namespaces narrows every watch. Empty means all.
	Namespaces []string
	// Selector makes this manager one shard: it leaves other parents to the managers that select them.
	Selector string
	// InstallCRDs applies each directory's CRD file.
	InstallCRDs bool
	// RenderTimeout and RenderMemory, in bytes, bound one render. They default to 10 seconds and 512 MiB.
	RenderTimeout time.Duration
	RenderMemory  int64
}

// Setup checks the watches file and adds the reconcilers, and a readiness check named "watches", to mgr. They run
// while mgr leads. Renders run in child processes of the calling program, which needs no code for that.
func Setup(ctx context.Context, mgr manager.Manager, options Options) error {
	if options.ControllerName == "" {
		options.ControllerName = watches.DefaultName
	}
	loaded, err := project.Load(options.Watches, options.ControllerName)
	if err != nil {
		return err
	}
	shard, err := labels.Parse(options.Selector)
	if err != nil {
		return fmt.Errorf("the shard's selector: %w", err)
	}
	client, err := cluster.New(mgr.GetConfig())
	if err != nil {
		return err
	}
	if err := client.Refresh(ctx, 0); err != nil {
		return fmt.Errorf("%w; check that the cluster is up and the kubeconfig points at it", err)
	}
	s := &supervisor{
		options: options, config: mgr.GetConfig(), log: mgr.GetLogger(), shard: shard,
		client: client, hub: cache.NewHub(client), pool: engine.NewPool(options.RenderTimeout, options.RenderMemory),
		metrics: metrics.New(runtimemetrics.Registry), reloaded: make(chan struct{}, 1), elected: mgr.Elected(),
	}
	if !shard.Empty() {
		s.shardLabel = object.Hash(shard.String())[:16]
	}
	files, err := s.examine(ctx, loaded)
	if err != nil {
		return err
	}
	s.project.Store(files)
	return errors.Join(mgr.Add(reloader{s}), mgr.Add(s), mgr.AddReadyzCheck("watches", s.ready))
}
