// Package cache keeps selections of a cluster's objects in memory, by list and watch.
//
// It stands in for controller-runtime's cache, which has one selector per kind, cannot stop an informer that
// several users share, blocks while RBAC forbids a list, and shows a writer its own writes late.
package cache

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/jsonnet-controller/jsonnet-controller/internal/cluster"
	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
)

// Change is one object's change. Old is nil if it is new to the selection. If it left, Gone is set and New is its
// last known state.
type Change struct {
	Old, New *object.Live
	Gone     bool
}

// Hub shares one Store among all who ask for the same selection, and stops it when the last of them leaves.
type Hub struct {
	client *cluster.Client
	mu     sync.Mutex
	stores map[string]*Store
}

// NewHub returns an empty hub.
func NewHub(client *cluster.Client) *Hub { return &Hub{client: client, stores: map[string]*Store{}} }

// Key identifies a selection.
func Key(s cluster.Selection) string {
	return fmt.Sprintf("%s/%s %q %q %q", s.Resource.APIVersion(), s.Resource.Plural, s.Namespace, s.Labels, s.Fields)
}

// Handle is one user's claim on a Store.
type Handle struct {
	*Store
	hub    *Hub
	notify func(Change)
}

// Acquire starts the selection's store if need be. Notify must not block. It hears of the changes that follow the
// first list, each after the store has it.
func (h *Hub) Acquire(s cluster.Selection, notify func(Change)) *Handle {
	h.mu.Lock()
	defer h.mu.Unlock()
	store := h.stores[Key(s)]
	if store == nil {
		ctx, stop := context.WithCancel(context.Background())
		store = newStore(s, stop)
		h.stores[Key(s)] = store
		go store.run(ctx, h.client)
	}
	handle := &Handle{Store: store, hub: h, notify: notify}
	store.mu.Lock()
	defer store.mu.Unlock()
	store.handles = append(slices.Clip(store.handles), handle)
	return handle
}

// Release gives up the claim.
func (h *Handle) Release() {
	h.hub.mu.Lock()
	defer h.hub.mu.Unlock()
	h.mu.Lock()
	defer h.mu.Unlock()
	h.handles = slices.DeleteFunc(slices.Clone(h.handles), func(other *Handle) bool { return other == h })
	if key := Key(h.selection); len(h.handles) == 0 && h.hub.stores[key] == h.Store {
		h.stop()
		delete(h.hub.stores, key)
	}
}
