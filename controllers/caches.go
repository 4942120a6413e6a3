package controllers

import (
	"context"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/jsonnet-controller/jsonnet-controller/internal/cache"
	"github.com/jsonnet-controller/jsonnet-controller/internal/cluster"
	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
)

// parentCache holds a watch's parents, in one store for each of its namespaces or a single one under "".
type parentCache map[string]*cache.Handle

func (c parentCache) ready(ctx context.Context) error {
	for _, store := range c {
		if err := store.Loaded(ctx); err != nil {
			return err
		}
	}
	return nil
}

// epoch grows whenever the parents' schema may have changed.
func (c parentCache) epoch() (sum uint64) {
	for _, store := range c {
		sum += store.Epoch()
	}
	return sum
}

func (c parentCache) store(namespace string) *cache.Handle {
	if all := c[""]; all != nil {
		return all
	}
	return c[namespace]
}

func (c parentCache) get(key types.NamespacedName) *object.Live {
	return c.store(key.Namespace).Get(key.Namespace, key.Name)
}

func (c parentCache) list() (parents []*object.Live) {
	for _, store := range c {
		parents = append(parents, store.List(labels.Everything())...)
	}
	return parents
}

// childCache holds the objects that have an owner label, in a store for each kind that a watch has used. A watch
// that is confined to namespaces gets a store for each of them too, so that Roles are enough.
type childCache struct {
	client *cluster.Client
	hub    *cache.Hub
	labels string
	// confined is false if the watch covers all namespaces.
	confined bool
	notify   func(cache.Change)

	mu     sync.Mutex
	stores map[childKey]childStore
}

type childKey struct {
	kind      schema.GroupKind
	namespace string
}

type childStore struct {
	*cache.Handle
	version string
}

func (c *childCache) key(ref object.Ref) childKey {
	if !c.confined {
		ref.Namespace = ""
	}
	return childKey{ref.GroupKind(), ref.Namespace}
}

// watch starts the store that ref belongs in, at the kind's preferred version, and waits for it.
func (c *childCache) watch(ctx context.Context, ref object.Ref) (*object.Live, error) {
	resource, err := c.client.Kind(ctx, ref.GroupKind(), "")
	if err != nil {
		return nil, err
	}
	key := c.key(ref)
	c.mu.Lock()
	store, ok := c.stores[key]
	if !ok || store.version != resource.Version {
		if ok {
			store.Release()
		}
		store = childStore{c.hub.Acquire(cluster.Selection{Resource: resource, Namespace: key.namespace, Labels: c.labels}, c.notify), resource.Version}
		c.stores[key] = store
	}
	c.mu.Unlock()
	if err := store.Ready(ctx); err != nil {
		return nil, err
	}
	return store.Get(ref.Namespace, ref.Name), nil
}

// store returns nil unless ref's store is running and healthy.
func (c *childCache) store(ref object.Ref) *cache.Handle {
	c.mu.Lock()
	defer c.mu.Unlock()
	if store, ok := c.stores[c.key(ref)]; ok && store.Err() == nil {
		return store.Handle
	}
	return nil
}

func (c *childCache) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, store := range c.stores {
		store.Release()
	}
}

func joinSelectors(selectors ...string) string {
	return strings.Join(slices.DeleteFunc(selectors, func(s string) bool { return strings.TrimSpace(s) == "" }), ",")
}
