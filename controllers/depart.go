package controllers

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/jsonnet-controller/jsonnet-controller/internal/apply"
	"github.com/jsonnet-controller/jsonnet-controller/internal/cluster"
	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
)

// depart deals with a parent that is not in the cache: it was deleted, went to another shard, or stopped matching
// the watch's selector. Only the last needs work.
func (r *reconciler) depart(ctx context.Context, key types.NamespacedName) reconcile.Result {
	r.lookups.Forget(key)
	r.mu.Lock()
	m := r.memory(key)
	marked := m.leftMarked
	m.leftMarked = false
	r.mu.Unlock()
	var err error
	if marked && !r.selector.Empty() {
		err = r.releaseIfUnselected(ctx, key)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.measure.Moved(string(m.reason), "")
	delete(r.owners, m.label)
	if m.habits = (habits{failures: m.failures}); m.queuedAtStart {
		m.queuedAtStart = false
		r.backlog--
	}
	if err != nil {
		r.log.Error(err, "Cannot release a parent that no longer matches the selector; trying again", "parent", key.String())
		m.leftMarked = true
		return after(m.backOff(100*time.Millisecond, time.Minute), priorityChange)
	}
	if !m.leftMarked && m.ghost == nil {
		delete(r.memories, key)
	}
	return reconcile.Result{}
}

func (r *reconciler) releaseIfUnselected(ctx context.Context, key types.NamespacedName) error {
	ctx, cancel := context.WithTimeout(ctx, r.watch.Timeout)
	defer cancel()
	parent, err := r.client.Get(ctx, r.resource, key.Namespace, key.Name)
	if parent == nil || !r.isStray(parent) {
		return err
	}
	if _, err = apply.Release(ctx, r.client, r.resource, parent, r.watch.Name); err == nil {
		r.log.Info("Released a parent that no longer matches the selector; its children stay", "parent", parent.Ref().Key())
	}
	return err
}

func (r *reconciler) isStray(parent *object.Live) bool {
	return apply.Marked(object.OwnerOf(r.watch.Name, parent), parent) && !r.selector.Matches(labels.Set(parent.Labels))
}

// sweep finds the parents that stopped matching the selector while no manager ran. It reads metadata a page at a
// time, so that unrelated objects cost no lasting memory.
func (r *reconciler) sweep(ctx context.Context) {
	if r.selector.Empty() {
		return
	}
	for namespace := range r.parents {
		selection := cluster.Selection{Resource: r.resource, Namespace: namespace, Labels: r.options.Selector}
		for pause := time.Second; ; pause = min(2*pause, time.Minute) {
			err := r.client.EachMetadata(ctx, selection, func(parent *object.Live) {
				if r.isStray(parent) {
					r.mu.Lock()
					defer r.mu.Unlock()
					r.memory(keyOf(parent)).leftMarked = true
					r.enqueue(keyOf(parent), priorityChange)
				}
			})
			if err == nil {
				break
			}
			select {
			case <-ctx.Done():
				return
			case <-time.After(pause):
				r.log.Error(err, "Cannot look for parents that no longer match the selector; trying again")
			}
		}
	}
}
