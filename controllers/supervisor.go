package controllers

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"

	"github.com/jsonnet-controller/jsonnet-controller/internal/cache"
	"github.com/jsonnet-controller/jsonnet-controller/internal/cluster"
	"github.com/jsonnet-controller/jsonnet-controller/internal/engine"
	"github.com/jsonnet-controller/jsonnet-controller/internal/kinds"
	"github.com/jsonnet-controller/jsonnet-controller/internal/metrics"
	"github.com/jsonnet-controller/jsonnet-controller/internal/project"
)

// supervisor keeps one runner going for each watch of the current project, and holds what they share.
type supervisor struct {
	options    Options
	config     *rest.Config
	log        logr.Logger
	shard      labels.Selector
	shardLabel string
	client     *cluster.Client
	hub        *cache.Hub
	pool       *engine.Pool
	metrics    *metrics.Metrics
	events     record.EventRecorder

	project  atomic.Pointer[project.Project]
	reloaded chan struct{}
	elected  <-chan struct{}

	mu      sync.Mutex
	runners map[string]*runner
}

// Start runs while the manager leads.
func (s *supervisor) Start(ctx context.Context) error {
	core, err := coreclient.NewForConfig(s.config)
	if err != nil {
		return err
	}
	broadcaster := record.NewBroadcaster(record.WithContext(logr.NewContext(ctx, s.log)))
	broadcaster.StartRecordingToSink(&coreclient.EventSinkImpl{Interface: core.Events("")})
	s.events = broadcaster.NewRecorder(runtime.NewScheme(), corev1.EventSource{Component: s.options.ControllerName})
	defer s.pool.Close()
	for {
		s.align(ctx, s.project.Load().Watches)
		select {
		case <-s.reloaded:
		case <-ctx.Done():
			for _, r := range s.runners {
				r.stop()
			}
			return nil
		}
	}
}

// align stops old runners before it starts new ones, so that two never work on one parent under one name.
func (s *supervisor) align(ctx context.Context, watches []project.Watch) {
	next := map[string]*runner{}
	for id, r := range s.runners {
		i := slices.IndexFunc(watches, func(w project.Watch) bool { return w.ID() == id })
		if i >= 0 && r.watch.SameSettings(watches[i]) {
			r.reload(watches[i].Templates)
			next[id] = r
			continue
		}
		if r.stop(); i < 0 {
			r.log.Info(fmt.Sprintf("The watch was removed or renamed, and nothing was deleted. Its parents keep their finalizer until you run `jsonnet-controller release %s --name %s`", r.watch.Resource, r.watch.Name))
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, w := range watches {
		if next[w.ID()] == nil {
			next[w.ID()] = startRunner(ctx, s, w)
		}
	}
	s.runners = next
}

// check finds what only the cluster can tell is wrong with a project. A resource that is not served is no error.
func (s *supervisor) check(ctx context.Context, p *project.Project) (all error) {
	for i, w := range p.Watches {
		report := func(err error) { all = errors.Join(all, fmt.Errorf("%s:%d: %w", s.options.Watches, w.Line, err)) }
		for _, name := range slices.Concat([]string{w.Resource}, w.Children, w.Reads) {
			if _, err := s.client.Resolve(ctx, name); errors.As(err, new(*kinds.AmbiguousError)) {
				report(err)
			}
		}
		if resource, err := s.client.Resolve(ctx, w.Resource); err == nil {
			for _, other := range p.Watches[:i] {
				if err := clash(w, resource, other); err != nil {
					report(err)
				}
			}
		}
	}
	return all
}

// clash catches two watches of one resource that spell it differently.
func clash(w project.Watch, resource kinds.Resource, other project.Watch) error {
	switch {
	case !resource.Is(other.Resource):
	case other.Name == w.Name:
		return fmt.Errorf(`%s is also watched as %q; give each watch its own "name"`, resource, other.Resource)
	case other.WritesStatus() && w.WritesStatus():
		return fmt.Errorf(`the watch %s already writes the status of %s; set "status": false on one`, other.Name, resource)
	}
	return nil
}

// ready fails while a cache is filling for the first time, or if no watch works at all. One broken watch among
// several must not hold up a rollout, and a standby has no caches.
func (s *supervisor) ready(*http.Request) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	select {
	case <-s.elected:
		if s.runners == nil {
			return cache.ErrLoading
		}
	default:
	}
	var broken []error
	for _, r := range s.runners {
		switch err := r.health(); {
		case errors.Is(err, cache.ErrLoading):
			return fmt.Errorf("%s: %w", r.watch.Resource, err)
		case err != nil:
			broken = append(broken, fmt.Errorf("%s: %w", r.watch.Resource, err))
		}
	}
	if len(broken) < len(s.runners) {
		return nil
	}
	return errors.Join(broken...)
}
