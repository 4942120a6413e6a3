// Package operator calls a hook for every object of one resource: at the start, on each change, and again after
// the delay that the hook asks for. One object's hook never runs twice at once.
package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"github.com/jsonnet-controller/jsonnet-controller/internal/cluster"
	"github.com/jsonnet-controller/jsonnet-controller/internal/hook"
	"github.com/jsonnet-controller/jsonnet-controller/internal/kinds"
)

// defaultDelay follows a failure, and a run that asks for nothing else.
const defaultDelay = 10 * time.Second

// Operator holds the settings.
type Operator struct {
	// Resource is GROUP/VERSION/KIND, or any of kubectl's spellings.
	Resource string
	// Namespace is empty for all.
	Namespace   string
	Hook        hook.Hook
	Concurrency int
	Log         *slog.Logger
}

// Run works until ctx ends, and returns once the running hooks have been ended too.
func (o Operator) Run(ctx context.Context, config *rest.Config) error {
	ctx = logr.NewContextWithSlogLogger(ctx, o.Log)
	resource, err := find(ctx, config, o.Resource)
	if err != nil {
		return err
	}
	if !resource.Namespaced {
		o.Namespace = ""
	}
	if resource.Kind == "Secret" {
		// An admission policy's warning can quote the object.
		config = rest.CopyConfig(config)
		config.WarningHandlerWithContext = rest.NoWarnings{}
	}
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return err
	}
	r := &runner{
		Operator: o, hasStatus: resource.HasStatus,
		client:  client.Resource(schema.GroupVersionResource{Group: resource.Group, Version: resource.Version, Resource: resource.Plural}),
		queue:   workqueue.NewTyped[cache.ObjectName](),
		objects: map[cache.ObjectName]*memory{},
	}
	watched := r.client.Namespace(o.Namespace)
	// An informer would retry a missing permission for ever.
	if _, err := watched.List(ctx, metav1.ListOptions{Limit: 1}); err != nil {
		return fmt.Errorf("%w; the operator needs list, watch and patch where --namespace or --all-namespaces points", err)
	}
	informer := r.newInformer(watched)
	o.Log.Info("watching", "resource", resource.String(), "namespace", cmp.Or(o.Namespace, "*"))

	var running sync.WaitGroup
	for range o.Concurrency {
		running.Go(func() { r.work(ctx) })
	}
	// The informer is not waited for: it may be asleep between two attempts to reconnect.
	go informer.RunWithContext(ctx)
	<-ctx.Done()
	r.queue.ShutDown()
	running.Wait()
	return nil
}

// find allows a moment for discovery, since a script may have applied the CRD on the line before.
func find(ctx context.Context, config *rest.Config, name string) (kinds.Resource, error) {
	catalog, err := cluster.New(config)
	if err != nil {
		return kinds.Resource{}, err
	}
	// The core group has no name, which scripts spell in several ways.
	name = strings.TrimPrefix(strings.TrimPrefix(name, "core/"), "/")
	for deadline := time.Now().Add(2 * time.Second); ; time.Sleep(100 * time.Millisecond) {
		resource, err := catalog.Resolve(ctx, name)
		if !errors.Is(err, kinds.ErrNotServed) || ctx.Err() != nil || time.Now().After(deadline) {
			return resource, err
		}
	}
}

// runner is a running operator.
type runner struct {
	Operator
	client    dynamic.NamespaceableResourceInterface
	hasStatus bool
	store     cache.Store
	queue     workqueue.TypedInterface[cache.ObjectName]
	warned    sync.Once

	mu      sync.Mutex
	objects map[cache.ObjectName]*memory
}

// memory is what one run leaves for the next. The queue gives an object to one worker at a time, and so this too.
type memory struct {
	// next is a timer of our own, because a delaying queue would keep an earlier request over a later one.
	next *time.Timer
	// outdated is the resourceVersion that the last run wrote over.
	outdated string
}

func (r *runner) newInformer(client dynamic.ResourceInterface) cache.Controller {
	enqueue := func(object any) {
		if name, err := cache.DeletionHandlingObjectToName(object); err == nil {
			r.queue.Add(name)
		}
	}
	var informer cache.Controller
	r.store, informer = cache.NewInformerWithOptions(cache.InformerOptions{
		ObjectType: &unstructured.Unstructured{},
		ListerWatcher: &cache.ListWatch{
			ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
				return client.List(ctx, options)
			},
			WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
				return client.Watch(ctx, options)
			},
		},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc: enqueue, DeleteFunc: enqueue,
			UpdateFunc: func(before, after any) {
				// Listing again after a lost connection reports every object as updated.
				if before.(metav1.Object).GetResourceVersion() != after.(metav1.Object).GetResourceVersion() {
					enqueue(after)
				}
			},
		},
	})
	return informer
}

func (r *runner) work(ctx context.Context) {
	for {
		name, stopped := r.queue.Get()
		if stopped || ctx.Err() != nil {
			return
		}
		r.visit(ctx, name)
		r.queue.Done(name)
	}
}

func (r *runner) visit(ctx context.Context, name cache.ObjectName) {
	r.mu.Lock()
	last := r.objects[name]
	delete(r.objects, name)
	r.mu.Unlock()
	if last != nil {
		last.next.Stop()
	}
	item, exists, _ := r.store.GetByKey(name.String())
	if !exists {
		return
	}
	object := item.(*unstructured.Unstructured)
	delay, outdated := defaultDelay, true
	// While the cache is behind, the hook would repeat its side effects; the missing event will call it.
	if last == nil || last.outdated != object.GetResourceVersion() {
		delay, outdated = r.call(ctx, name, object)
	}
	now := &memory{next: time.AfterFunc(delay, func() { r.queue.Add(name) })}
	if outdated {
		now.outdated = object.GetResourceVersion()
	}
	r.mu.Lock()
	r.objects[name] = now
	r.mu.Unlock()
}

// call runs the hook, and returns when to run it again and whether it wrote.
func (r *runner) call(ctx context.Context, name cache.ObjectName, object *unstructured.Unstructured) (time.Duration, bool) {
	log := r.Log.With("object", name.String())
	result, err := r.Hook.Run(ctx, object.Object, r.hasStatus, patcher{r.client.Namespace(name.Namespace), name.Name})
	for _, warning := range result.Warnings {
		r.warned.Do(func() { log.Warn(warning) })
	}
	switch {
	case ctx.Err() != nil:
	case apierrors.IsConflict(err):
		log.Info("the object changed while the hook ran; calling it again")
	case err != nil:
		log.Error(err.Error(), "retryIn", defaultDelay)
	default:
		delay := defaultDelay
		if result.RequeueSet {
			delay = result.Requeue
		}
		if result.Wrote {
			log.Info("saved the hook's edit")
		}
		log.Debug("the hook succeeded", "nextIn", delay)
		return delay, result.Wrote
	}
	// After a conflict, or if one of two writes went through, an event calls the hook sooner.
	return defaultDelay, result.Wrote
}

type patcher struct {
	client dynamic.ResourceInterface
	name   string
}

func (p patcher) MergePatch(ctx context.Context, patch []byte, status bool) (map[string]any, error) {
	var subresource []string
	if status {
		subresource = []string{"status"}
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	saved, err := p.client.Patch(ctx, p.name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: "bash-operator"}, subresource...)
	if err != nil {
		return nil, err
	}
	return saved.Object, nil
}
