package controllers

import (
	"context"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/jsonnet-controller/jsonnet-controller/internal/cache"
	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
)

// The API server deletes an object that has no finalizer in two steps, a read and an unconditional removal. A
// finalizer that is added between them is accepted and then ignored, and the children that follow it would leak.
// Such a parent lives on in memory as a ghost, which is finalized like any other.

// ghostWindow is the longest that the API server works on one request.
const ghostWindow = time.Minute

// noteIfGhost keeps a parent that left the cache with a new finalizer and no deletion timestamp. A departure that
// was only inferred from a later list says nothing of the parent's last state, and does not count.
func (i *inbox) noteIfGhost(owner object.Owner, change cache.Change) {
	last := change.New
	if last != change.Old && !last.Deleting() && slices.Contains(last.Finalizers, owner.Finalizer()) && time.Since(i.markedAt) < ghostWindow {
		i.ghost = last
	}
}

// isGhost goes by the resource version, which everything that the server has has.
func isGhost(parent *object.Live) bool { return parent.ResourceVersion == "" }

// ghostOrParent lets a ghost finish before a new parent of its name starts, as its finalizer would have.
func (r *reconciler) ghostOrParent(ctx context.Context, key types.NamespacedName) (*object.Live, error) {
	parent := r.parents.get(key)
	// The inbox must have heard of whatever the cache has just shown.
	r.parents.store(key.Namespace).AwaitDelivery()
	r.mu.Lock()
	m := r.memory(key)
	last := m.ghost
	r.mu.Unlock()
	if last == nil {
		return parent, nil
	}
	if isGhost(last) {
		return last, nil
	}
	// It may only have stopped matching a selector.
	live, err := r.client.Get(ctx, r.resource, key.Namespace, key.Name)
	if err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if m.ghost = nil; live != nil && live.UID == last.UID {
		return parent, nil
	}
	m.ghost = new(*last)
	m.ghost.ResourceVersion, m.ghost.DeletionTimestamp = "", new(metav1.Now())
	return m.ghost, nil
}

// updateGhost stands in for writing the marks. An empty inventory lays the ghost to rest.
func (p *pass) updateGhost(inventory string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if inventory == "" {
		p.memory.ghost, p.unsettled = nil, true
		return
	}
	p.parent = new(*p.parent)
	p.parent.Annotations = maps.Clone(p.parent.Annotations)
	metav1.SetMetaDataAnnotation(&p.parent.ObjectMeta, p.policy.Owner.InventoryKey(), inventory)
	p.memory.ghost = p.parent
}
