package controllers

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	runtimesource "sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/jsonnet-controller/jsonnet-controller/internal/cache"
	"github.com/jsonnet-controller/jsonnet-controller/internal/kinds"
	"github.com/jsonnet-controller/jsonnet-controller/internal/metrics"
	"github.com/jsonnet-controller/jsonnet-controller/internal/project"
	"github.com/jsonnet-controller/jsonnet-controller/internal/source"
)

// runner is the life of one watch: it installs the CRDs, waits for the resource to be served and readable, and
// runs a controller for as long as it is.
type runner struct {
	*supervisor
	// watch has the templates that the runner started with; templates has the current ones.
	watch     project.Watch
	templates atomic.Pointer[source.Directory]
	log       logr.Logger
	measure   metrics.Watch

	// installed is the digest of the templates whose CRDs are in the cluster.
	installed, crdProblem string
	incoming              chan *source.Directory
	stop                  func()
	// rereads is how many more times the parents are to be listed, after a change to their CRD.
	rereads int

	healthMu sync.Mutex
	problem  error
}

func startRunner(ctx context.Context, s *supervisor, w project.Watch) *runner {
	r := &runner{supervisor: s, watch: w, log: s.log.WithValues("watch", w.Name, "resource", w.Resource),
		measure: s.metrics.Watch(w.Name, w.Resource), incoming: make(chan *source.Directory, 1), problem: cache.ErrLoading}
	r.templates.Store(w.Templates)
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
func (r *runner) reload(d *source.Directory) {
	select {
	case <-r.incoming:
	default:
	}
	r.incoming <- d
}

func (r *runner) run(ctx context.Context) {
	defer r.measure.Remove()
	for _, problem := range r.watch.Templates.Problems {
		r.log.Error(errors.New(problem), "A template is broken; renders that need it will fail")
	}
	for pause := 100 * time.Millisecond; ctx.Err() == nil; pause = min(2*pause, 5*time.Second) {
		r.installCRDs(ctx, r.templates.Load())
		if err := r.serve(ctx); ctx.Err() == nil {
			r.measure.Remove()
			r.setHealth(err)
		}
		select {
		case <-ctx.Done():
		case d := <-r.incoming:
			r.templates.Store(d)
		case <-time.After(pause):
		}
	}
}

// serve runs the controller, and returns why it cannot start or go on.
func (r *runner) serve(ctx context.Context) error {
	resource, err := r.client.Resolve(ctx, r.watch.Resource)
	if err != nil {
		// Someone may have deleted the CRD.
		r.installed = ""
		return err
	}
	// Of two watches that clash, the first in the file runs.
	for _, other := range r.project.Load().Watching(resource) {
		if other.ID() == r.watch.ID() {
			break
		}
		if err := clash(r.watch, resource, other); err != nil {
			return err
		}
	}
	namespaces, err := r.namespaces()
	if err != nil {
		return err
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
			r.installCRDs(ctx, r.templates.Load())
			r.rereadParents(ctx, rec)
		case d := <-r.incoming:
			if r.templates.Load().Digest != d.Digest {
				// A template may count on the defaults of the CRD that was saved with it.
				r.installCRDs(ctx, d)
				r.rereadParents(ctx, rec)
				r.templates.Store(d)
				rec.wakeAll()
			}
		}
	}
}

// namespaces returns those that both the watch and the manager allow, or one "" for all.
func (r *runner) namespaces() ([]string, error) {
	own, allowed := r.watch.Namespaces, r.options.Namespaces
	switch {
	case len(own) == 0 && len(allowed) == 0:
		return []string{""}, nil
	case len(own) == 0:
		return allowed, nil
	case len(allowed) == 0:
		return own, nil
	}
	both := slices.DeleteFunc(slices.Clone(own), func(name string) bool { return !slices.Contains(allowed, name) })
	if len(both) == 0 {
		return nil, fmt.Errorf(`none of its "namespaces" (%s) is among those of --namespace`, strings.Join(own, ", "))
	}
	return both, nil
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
