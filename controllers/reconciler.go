package controllers

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/jsonnet-controller/jsonnet-controller/internal/cluster"
	"github.com/jsonnet-controller/jsonnet-controller/internal/kinds"
	"github.com/jsonnet-controller/jsonnet-controller/internal/lookup"
	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
)

// reconciler works on the parents of one watch.
type reconciler struct {
	*runner
	resource kinds.Resource
	edition  atomic.Pointer[edition]
	// selector is the watch's own. The shard's is apart, because leaving the one releases a parent and leaving the
	// other does not.
	selector labels.Selector
	parents  parentCache
	children *childCache
	lookups  *lookup.Index

	hasStatus, warnedOfStatus atomic.Bool
	// droppedFields has the status fields that were reported as missing from the schema.
	droppedFields sync.Map
	// retriedAt is the parents' epoch when those fields were last tried. Only the runner's goroutine uses it.
	retriedAt uint64

	// mu guards what follows, and the inbox of every memory.
	mu       sync.Mutex
	queue    priorityqueue.PriorityQueue[reconcile.Request]
	memories map[types.NamespacedName]*memory
	// owners finds a parent by its children's label.
	owners map[string]types.NamespacedName
	// backlog counts the parents that were found without marks at start and have not had a pass.
	backlog int
}

func newReconciler(run *runner, resource kinds.Resource, namespaces []string) *reconciler {
	r := &reconciler{runner: run, resource: resource, parents: parentCache{},
		memories: map[types.NamespacedName]*memory{}, owners: map[string]types.NamespacedName{}}
	r.selector, _ = labels.Parse(run.watch.Selector) // Checked on loading.
	r.edition.Store(run.latest.edition(run.watch.Watch))
	r.hasStatus.Store(resource.HasStatus)
	r.lookups = lookup.NewIndex(run.hub, r.wake)
	r.children = &childCache{client: run.client, hub: run.hub, labels: object.OwnerLabel, confined: namespaces[0] != "",
		notify: r.childChanged, stores: map[childKey]childStore{}}
	if run.shardLabel != "" {
		r.children.labels += "," + object.ShardLabel + "=" + run.shardLabel
	}
	if !resource.Namespaced {
		namespaces = []string{""}
	}
	for _, namespace := range namespaces {
		if r.parents[namespace] == nil {
			selection := cluster.Selection{Resource: resource, Namespace: namespace, Labels: joinSelectors(run.watch.Selector, run.options.Selector)}
			r.parents[namespace] = run.hub.Acquire(selection, r.parentChanged)
		}
	}
	return r
}

func (r *reconciler) close() {
	for _, store := range r.parents {
		store.Release()
	}
	r.children.close()
	r.lookups.Close()
}

// Reconcile never returns an error: a failure belongs on its parent, and pace decides when to try again.
func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	key := request.NamespacedName
	if r.parents.store(key.Namespace).Err() != nil {
		return after(time.Second, priorityResync), nil
	}
	parent, err := r.ghostOrParent(ctx, key)
	if err != nil {
		return after(time.Second, priorityResync), nil
	}
	if parent == nil {
		return r.depart(ctx, key), nil
	}
	p := r.newPass(key, parent)
	if wait := p.restraint(); wait > 0 {
		return after(wait, priorityResync), nil
	}
	if p.isNeeded() {
		p.run(ctx)
	}
	p.publish(ctx)
	return p.pace(), nil
}

// selects reports whether a parent is this watch's and this shard's.
func (r *reconciler) selects(parent *object.Live) bool {
	return r.selector.Matches(labels.Set(parent.Labels)) && r.shard.Matches(labels.Set(parent.Labels))
}

// checkStatusSubresource notices when a CRD gains or loses the subresource.
func (r *reconciler) checkStatusSubresource(ctx context.Context) {
	if !r.watch.WritesStatus() {
		return
	}
	if !r.hasStatus.Load() {
		_ = r.client.Refresh(ctx, 5*time.Second) // The next tick tries again.
	}
	resource, err := r.client.Kind(ctx, r.resource.GroupKind(), r.resource.Version)
	if err != nil {
		return
	}
	if had := r.hasStatus.Swap(resource.HasStatus); resource.HasStatus && !had {
		r.wakeAll()
	}
	if !r.warnedOfStatus.Swap(!resource.HasStatus) && !resource.HasStatus {
		r.log.Info(`Status is not written, because the resource has no status subresource; add "subresources: {status: {}}" to its CRD, or set "status": false`)
	}
}

// retryDroppedFields offers the status again once the schema may have gained the fields that it dropped.
func (r *reconciler) retryDroppedFields() {
	if epoch := r.parents.epoch(); epoch != r.retriedAt {
		r.retriedAt = epoch
		for range r.droppedFields.Range {
			r.wakeAll()
			break
		}
	}
}
