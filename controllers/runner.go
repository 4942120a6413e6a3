package controllers

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	runtimesource "sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/jsonnet-controller/jsonnet-controller/internal/cache"
	"github.com/jsonnet-controller/jsonnet-controller/internal/crd"
	"github.com/jsonnet-controller/jsonnet-controller/internal/kinds"
	"github.com/jsonnet-controller/jsonnet-controller/internal/metrics"
	"github.com/jsonnet-controller/jsonnet-controller/internal/project"
)

// runner is the life of one watch: it installs the CRDs, waits for the resource to be served and readable, and
// runs a controller for as long as it is.
type runner struct {
	*supervisor
	// watch has the templates that the runner started with; latest has the current ones.
	watch   project.Watch
	latest  delivery
	log     logr.Logger
	measure metrics.Watch

	// installed is the CRD file that was last dealt with.
	installed  crd.File
	crdProblem string
	incoming   chan delivery
	stop       func()

	healthMu sync.Mutex
	problem  error
}

func startRunner(ctx context.Context, s *supervisor, w project.Watch, crds crd.Files) *runner {
	r := &runner{supervisor: s, watch: w, latest: delivery{w.Templates, crds}, log: s.log.WithValues("watch", w.Name, "resource", w.Resource),
		measure: s.metrics.Watch(w.Name, w.Resource), incoming: make(chan delivery, 1), problem: cache.ErrLoading}
	ctx, cancel := context.WithCancel(ctx)
	var done sync.WaitGroup
	r.stop = func() {
		cancel()
		done.Wait()
	}
	done.Go(func() { r.run(ctx) })
	return r
}

// reload hands over new templates. Only the supervisor calls it.
func (r *runner) reload(d delivery) {
	select {
	case <-r.incoming:
	default:
	}
	r.incoming <- d
}

func (r *runner) take(d delivery) {
	known := r.latest.templates.Warnings
	r.latest = d
	r.warnOfStrays(known)
}

func (r *runner) warnOfStrays(known []string) {
	for _, warning := range r.latest.templates.Warnings {
		if !slices.Contains(known, warning) {
			r.log.Info(warning)
		}
	}
}

func (r *runner) run(ctx context.Context) {
	defer r.measure.Remove()
	for _, problem := range r.watch.Templates.Problems {
		r.log.Error(errors.New(problem), "A template is broken; renders that need it will fail")
	}
	r.warnOfStrays(nil)
	for pause := 100 * time.Millisecond; ctx.Err() == nil; pause = min(2*pause, 5*time.Second) {
		r.installCRDs(ctx)
		if err := r.serve(ctx); ctx.Err() == nil {
			r.measure.Remove()
			r.setHealth(err)
		}
		select {
		case <-ctx.Done():
		case d := <-r.incoming:
			r.take(d)
		case <-time.After(pause):
		}
	}
}

// serve runs the controller, and returns why it cannot start or go on.
func (r *runner) serve(ctx context.Context) error {
	resource, err := r.client.Resolve(ctx, r.watch.Resource)
	if err != nil {
		// Someone may have deleted the CRD.
		r.installed = crd.File{}
		return err
	}
	if !resource.Watchable {
		return fmt.Errorf("%s cannot be listed and watched, so it cannot be a parent", resource)
	}
	if err := r.project.Load().Clash(r.watch, resource); err != nil {
		return err
	}
	namespaces := r.watch.Within(r.options.Namespaces)
	if len(namespaces) == 0 {
		return fmt.Errorf(`none of its "namespaces" (%s) is among those of --namespace`, strings.Join(r.watch.Namespaces, ", "))
	}
	rec := newReconciler(r, resource, namespaces)
	defer rec.close()
	if err := rec.parents.ready(ctx); err != nil {
		return r.advise(err, resource, namespaces)
	}
	c, err := controller.NewUnmanaged(r.watch.Name+"/"+resource.String(), controller.Options{
		Reconciler: rec, MaxConcurrentReconciles: r.watch.Concurrency, SkipNameValidation: new(true),
		LogConstructor: func(*reconcile.Request) logr.Logger { return r.log.V(1) },
	})
	if err != nil {
		return err
	}
	started := make(chan struct{})
	if err := c.Watch(runtimesource.Func(func(_ context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
		rec.start(queue.(priorityqueue.PriorityQueue[reconcile.Request]))
		close(started)
		return nil
	})); err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel(nil)
	running.Go(func() { cancel(c.Start(ctx)) })
	select {
	case <-started:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	running.Go(func() { rec.sweep(ctx) })
	return r.tend(ctx, rec)
}

// tend looks after a running controller until its resource is no longer served.
func (r *runner) tend(ctx context.Context, rec *reconciler) error {
	tick := time.NewTicker(2 * time.Second)
	defer tick.Stop()
	for {
		err := rec.parents.ready(ctx)
		if errors.Is(err, kinds.ErrNotServed) || ctx.Err() != nil {
			return err
		}
		r.setHealth(err)
		rec.checkStatusSubresource(ctx)
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-tick.C:
			r.installCRDs(ctx)
			rec.retryDroppedFields()
		case d := <-r.incoming:
			r.take(d)
			// The old templates go first, since they may count on a field that the new CRD drops.
			next := r.latest.edition(r.watch.Watch)
			old := rec.edition.Swap(next)
			if r.installCRDs(ctx); old.digest != next.digest {
				rec.wakeAll()
			}
		}
	}
}

func (r *runner) advise(err error, resource kinds.Resource, namespaces []string) error {
	if apierrors.IsForbidden(err) && resource.Namespaced && namespaces[0] == "" {
		return fmt.Errorf("%w; if you may only use one namespace, pass --namespace", err)
	}
	return err
}

func (r *runner) health() error {
	r.healthMu.Lock()
	defer r.healthMu.Unlock()
	return r.problem
}

// setHealth logs each change once.
func (r *runner) setHealth(err error) {
	r.measure.Up(err == nil)
	r.healthMu.Lock()
	defer r.healthMu.Unlock()
	switch {
	case fmt.Sprint(err) == fmt.Sprint(r.problem):
	case err == nil:
		r.log.Info("Watching")
	default:
		r.log.Error(err, "Cannot watch the resource; trying again")
	}
	r.problem = err
}
