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
	"github.com/jsonnet-controller/jsonnet-controller/internal/crd"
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

	project  atomic.Pointer[snapshot]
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
		s.align(ctx, s.project.Load())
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
func (s *supervisor) align(ctx context.Context, files *snapshot) {
	watches, next := files.Watches, map[string]*runner{}
	for id, r := range s.runners {
		i := slices.IndexFunc(watches, func(w project.Watch) bool { return w.ID() == id })
		if i >= 0 && r.watch.SameSettings(watches[i]) {
			r.reload(delivery{watches[i].Templates, files.crds})
			next[id] = r
			continue
		}
		if r.stop(); i < 0 && !s.respelt(ctx, r.watch, files) {
			r.log.Info(fmt.Sprintf("The watch was removed or renamed, and nothing was deleted. Its parents keep their finalizer until you run `jsonnet-controller release %s --name %s`", r.watch.Resource, r.watch.Name))
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, w := range watches {
		if next[w.ID()] == nil {
			next[w.ID()] = startRunner(ctx, s, w, files.crds)
		}
	}
	s.runners = next
}

// respelt reports whether a watch goes on under another spelling of its resource.
func (s *supervisor) respelt(ctx context.Context, old project.Watch, files *snapshot) bool {
	resource, err := s.client.Resolve(ctx, old.Resource)
	return err == nil && slices.ContainsFunc(files.Watching(resource), func(w project.Watch) bool { return w.Name == old.Name })
}

// examine renders a project's CRD files, and refuses the watches that only the cluster can tell are wrong.
func (s *supervisor) examine(ctx context.Context, p *project.Project) (*snapshot, error) {
	err := p.Check(func(name string) (kinds.Resource, error) { return s.client.Resolve(ctx, name) })
	if err != nil {
		return nil, err
	}
	return &snapshot{p, crd.Load(ctx, s.pool, p.Watches)}, nil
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
