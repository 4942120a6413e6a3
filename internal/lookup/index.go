package lookup

import (
	"context"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/jsonnet-controller/jsonnet-controller/internal/cache"
	"github.com/jsonnet-controller/jsonnet-controller/internal/cluster"
	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
)

// Index serves one watch's look-ups from caches, and remembers who read what. A cache runs only while some parent
// depends on it.
type Index struct {
	hub  *cache.Hub
	wake func(types.NamespacedName)

	mu       sync.Mutex
	stores   map[string]*store
	byParent map[types.NamespacedName]map[read]bool
}

// read is one question put to one store.
type read struct {
	store, name, labels string
}

// store files each read under its object's name, or under one label that its selector requires, or under "". A
// change then only has to look in the few buckets that its object belongs to.
type store struct {
	handle  *cache.Handle
	buckets map[string]map[read]*readers
}

type readers struct {
	selector labels.Selector
	parents  map[types.NamespacedName]struct{}
}

// NewIndex calls wake for a parent when something that it read changes, appears or goes.
func NewIndex(hub *cache.Hub, wake func(types.NamespacedName)) *Index {
	return &Index{hub: hub, wake: wake, stores: map[string]*store{}, byParent: map[types.NamespacedName]map[read]bool{}}
}

// cached returns the selection to keep in memory for a request. Secrets and ConfigMaps are many, large and
// private, so only those asked for are kept; other kinds share one watch for each namespace.
func cached(r Request) cluster.Selection {
	s := r.Selection
	if s.Resource.Group != "" || s.Resource.Kind != "Secret" && s.Resource.Kind != "ConfigMap" {
		s.Labels = ""
	} else if r.Name != "" {
		s.Fields = strings.TrimSuffix(fields.OneTermEqualSelector("metadata.name", r.Name).String()+","+s.Fields, ",")
	}
	return s
}

// Find answers a request and records that parent depends on it.
func (x *Index) Find(ctx context.Context, parent types.NamespacedName, r Request) ([]*object.Live, error) {
	selector, err := labels.Parse(r.Labels)
	if err != nil {
		return nil, err
	}
	// Recording comes first, so that no change can fall between the read and the record.
	handle := x.record(parent, r, selector)
	if err := handle.Ready(ctx); err != nil {
		return nil, err
	}
	if r.Name != "" && (r.Namespace != "" || !r.Resource.Namespaced) {
		if live := handle.Get(r.Namespace, r.Name); live != nil && selector.Matches(labels.Set(live.Labels)) {
			return []*object.Live{live}, nil
		}
		return nil, nil
	}
	var found []*object.Live
	for _, live := range handle.List(selector) {
		if r.Name == "" || live.Name == r.Name {
			found = append(found, live)
		}
	}
	return found, nil
}

func (x *Index) record(parent types.NamespacedName, r Request, selector labels.Selector) *cache.Handle {
	selection := cached(r)
	question := read{store: cache.Key(selection), name: r.Name, labels: r.Labels}
	x.mu.Lock()
	defer x.mu.Unlock()
	s := x.stores[question.store]
	if s == nil {
		s = &store{buckets: map[string]map[read]*readers{}}
		s.handle = x.hub.Acquire(selection, func(change cache.Change) { x.changed(s, change) })
		x.stores[question.store] = s
	}
	bucket := question.bucket()
	if s.buckets[bucket] == nil {
		s.buckets[bucket] = map[read]*readers{}
	}
	if s.buckets[bucket][question] == nil {
		s.buckets[bucket][question] = &readers{selector: selector, parents: map[types.NamespacedName]struct{}{}}
	}
	s.buckets[bucket][question].parents[parent] = struct{}{}
	if x.byParent[parent] == nil {
		x.byParent[parent] = map[read]bool{}
	}
	x.byParent[parent][question] = true
	return s.handle
}

func (r read) bucket() string {
	if r.name != "" {
		return "/" + r.name
	}
	requirements, _ := labels.ParseToRequirements(r.labels)
	for _, requirement := range requirements {
		if value, ok := labels.NewSelector().Add(requirement).RequiresExactMatch(requirement.Key()); ok {
			return requirement.Key() + "=" + value
		}
	}
	return ""
}

func (x *Index) changed(s *store, change cache.Change) {
	woken := map[types.NamespacedName]struct{}{}
	x.mu.Lock()
	for _, live := range []*object.Live{change.Old, change.New} {
		if live == nil {
			continue
		}
		buckets := []string{"", "/" + live.Name}
		for key, value := range live.Labels {
			buckets = append(buckets, key+"="+value)
		}
		for _, bucket := range buckets {
			for _, r := range s.buckets[bucket] {
				if r.selector.Matches(labels.Set(live.Labels)) {
					for parent := range r.parents {
						woken[parent] = struct{}{}
					}
				}
			}
		}
	}
	x.mu.Unlock()
	for parent := range woken {
		x.wake(parent)
	}
}

// Settle drops the reads of a parent that it has not repeated since the last call.
func (x *Index) Settle(parent types.NamespacedName) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for question, repeated := range x.byParent[parent] {
		if x.byParent[parent][question] = false; !repeated {
			x.drop(parent, question)
		}
	}
}

// Forget drops all the reads of a parent.
func (x *Index) Forget(parent types.NamespacedName) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for question := range x.byParent[parent] {
		x.drop(parent, question)
	}
}

func (x *Index) drop(parent types.NamespacedName, question read) {
	if delete(x.byParent[parent], question); len(x.byParent[parent]) == 0 {
		delete(x.byParent, parent)
	}
	s, bucket := x.stores[question.store], question.bucket()
	parents := s.buckets[bucket][question].parents
	if delete(parents, parent); len(parents) == 0 {
		delete(s.buckets[bucket], question)
	}
	if len(s.buckets[bucket]) == 0 {
		delete(s.buckets, bucket)
	}
	if len(s.buckets) == 0 {
		s.handle.Release()
		delete(x.stores, question.store)
	}
}

// Close releases every cache. The index must not be used afterwards.
func (x *Index) Close() {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, s := range x.stores {
		s.handle.Release()
	}
}
