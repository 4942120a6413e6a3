package controllers

import (
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/jsonnet-controller/jsonnet-controller/internal/apply"
	"github.com/jsonnet-controller/jsonnet-controller/internal/cache"
	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
	"github.com/jsonnet-controller/jsonnet-controller/internal/status"
)

// Users' edits go first, then changes to children and look-ups, then new parents found at start, then checks
// that will most likely find nothing.
const (
	priorityEdit    = 10
	priorityChange  = 0
	priorityBacklog = -50
	priorityResync  = -100
)

// inbox is what happened to a parent since its last pass began.
type inbox struct {
	// woken is set by what is never the echo of our own write.
	woken bool
	// changes has the latest revision heard of for each object, and written the latest that we wrote. An event can
	// overtake the answer to the write that caused it, so each is checked against the other.
	changes, written map[types.UID]uint64
	// vanished has the last state of children that someone else deleted.
	vanished map[object.Ref]*object.Live
	// overwritten has the inventories that were replaced on the parent, as `kubectl replace` does.
	overwritten []overwritten
	// queuedAtStart says that the parent counts toward the backlog.
	queuedAtStart bool
	// leftMarked says that the parent had our marks when it left the cache.
	leftMarked bool
	// markedAt is when this process gave the parent its finalizer. See ghost.go for why, and for ghost.
	markedAt time.Time
	ghost    *object.Live
}

type overwritten struct {
	revision  uint64
	uid       types.UID
	inventory string
}

// deletedByUs stands in written for the revision of a deletion, which the server does not tell.
const deletedByUs = math.MaxUint64

func keyOf(live *object.Live) types.NamespacedName {
	return types.NamespacedName{Namespace: live.Namespace, Name: live.Name}
}

// memory must be called with the lock held, as must enqueue.
func (r *reconciler) memory(key types.NamespacedName) *memory {
	if r.memories[key] == nil {
		r.memories[key] = &memory{}
	}
	return r.memories[key]
}

func (r *reconciler) enqueue(key types.NamespacedName, priority int) {
	r.queue.AddWithOpts(priorityqueue.AddOpts{Priority: &priority}, reconcile.Request{NamespacedName: key})
}

// start queues the parents that exist already. Those that were edited or deleted while no manager ran go first.
func (r *reconciler) start(queue priorityqueue.PriorityQueue[reconcile.Request]) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.queue = queue
	for _, parent := range r.parents.list() {
		priority := priorityResync
		switch {
		case parent.Deleting():
			priority = priorityEdit
		case !apply.Marked(object.OwnerOf(r.watch.Name, parent), parent):
			priority = priorityBacklog
			r.memory(keyOf(parent)).queuedAtStart = true
			r.backlog++
		case r.watch.WritesStatus():
			if current, upToDate := status.Current(parent); !upToDate && current.Reason != "" {
				priority = priorityEdit
			}
		}
		r.enqueue(keyOf(parent), priority)
	}
}

// wake is for a change in something that a parent looked up.
func (r *reconciler) wake(key types.NamespacedName) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.memory(key).woken = true
	r.enqueue(key, priorityChange)
}

func (r *reconciler) wakeAll() {
	for _, parent := range r.parents.list() {
		r.mu.Lock()
		r.memory(keyOf(parent)).woken = true
		r.enqueue(keyOf(parent), priorityResync)
		r.mu.Unlock()
	}
}

func (r *reconciler) parentChanged(change cache.Change) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.queue == nil {
		return
	}
	old, parent := change.Old, change.New
	m := r.memory(keyOf(parent))
	if change.Gone {
		owner := object.OwnerOf(r.watch.Name, parent)
		m.woken, m.leftMarked = true, m.leftMarked || apply.Marked(owner, parent) || old != nil && apply.Marked(owner, old)
		m.noteIfGhost(owner, change)
	} else if !m.hear(parent) {
		return
	} else if key := object.InventoryPrefix + r.watch.Name; old != nil && old.Annotations[key] != "" && old.Annotations[key] != parent.Annotations[key] && len(m.overwritten) < 8 {
		m.overwritten = append(m.overwritten, overwritten{parent.Revision(), old.UID, old.Annotations[key]})
	}
	r.enqueue(keyOf(parent), priorityEdit)
}

func (r *reconciler) childChanged(change cache.Change) {
	r.mu.Lock()
	defer r.mu.Unlock()
	child := change.New
	label := child.Labels[object.OwnerLabel]
	if change.Old != nil && change.Old.Labels[object.OwnerLabel] != label {
		if key, ok := r.owners[change.Old.Labels[object.OwnerLabel]]; ok && r.memory(key).hear(child) {
			r.enqueue(key, priorityChange)
		}
	}
	key, ok := r.owners[label]
	if !ok {
		return
	}
	switch m := r.memory(key); {
	case !change.Gone:
		if !m.hear(child) {
			return
		}
	case m.written[child.UID] == deletedByUs:
		delete(m.written, child.UID)
		return
	default:
		delete(m.written, child.UID)
		m.woken = true
		put(&m.vanished, child.Ref(), child)
	}
	r.enqueue(key, priorityChange)
}

// hear reports whether an event is news.
func (i *inbox) hear(live *object.Live) bool {
	revision, written := live.Revision(), i.written[live.UID]
	if revision >= written {
		remove(&i.written, live.UID)
	}
	if revision != 0 && revision <= written {
		return false
	}
	put(&i.changes, live.UID, revision)
	return true
}

// wrote takes note of our own write, whose echo is no reason for another pass.
func (i *inbox) wrote(uid types.UID, revision uint64) {
	i.overwritten = slices.DeleteFunc(i.overwritten, func(o overwritten) bool { return o.uid == uid && o.revision == revision })
	heard, ok := i.changes[uid]
	if revision == 0 || ok && heard > revision {
		return
	}
	if remove(&i.changes, uid); heard != revision {
		put(&i.written, uid, revision)
	}
}

// put and remove keep a map nil while it is empty, as nearly all of these are for nearly all parents.
func put[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}

func remove[K comparable, V any](m *map[K]V, key K) {
	if delete(*m, key); len(*m) == 0 {
		*m = nil
	}
}
