package cache

import (
	"cmp"
	"slices"
	"strconv"
	"sync"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/jsonnet-controller/jsonnet-controller/internal/cluster"
	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
)

// Store holds one selection. It never goes back in time: what a writer puts in stays until the watch catches up.
type Store struct {
	selection cluster.Selection
	labels    labels.Selector
	stop      func()
	health    health

	// delivering is held from before a change is stored until its handles have been told.
	delivering sync.Mutex

	mu      sync.RWMutex
	entries map[types.NamespacedName]entry
	// revision is how far the watch has got.
	revision uint64
	// epoch counts the lists.
	epoch uint64
	// handles is replaced, never changed, so that it can be used outside the lock.
	handles []*Handle
}

type entry struct {
	live *object.Live
	// deleted hides an object that a writer removed, until the watch confirms it.
	deleted bool
}

func newStore(s cluster.Selection, stop func()) *Store {
	selector, err := labels.Parse(s.Labels)
	if err != nil {
		selector = labels.Nothing()
	}
	return &Store{selection: s, labels: selector, stop: stop, health: newHealth(), entries: map[types.NamespacedName]entry{}}
}

func keyOf(live *object.Live) types.NamespacedName {
	return types.NamespacedName{Namespace: live.Namespace, Name: live.Name}
}

// Get returns nil for an object that is not in the selection.
func (s *Store) Get(namespace, name string) *object.Live {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if e := s.entries[types.NamespacedName{Namespace: namespace, Name: name}]; !e.deleted {
		return e.live
	}
	return nil
}

// List returns the matching objects by namespace and name.
func (s *Store) List(selector labels.Selector) []*object.Live {
	s.mu.RLock()
	var found []*object.Live
	for _, e := range s.entries {
		if !e.deleted && selector.Matches(labels.Set(e.live.Labels)) {
			found = append(found, e.live)
		}
	}
	s.mu.RUnlock()
	slices.SortFunc(found, func(a, b *object.Live) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return found
}

// Put records the server's answer to a request, if the watch has yet to deliver it.
func (s *Store) Put(live *object.Live) {
	s.mu.Lock()
	defer s.mu.Unlock()
	known, ok := s.entries[keyOf(live)]
	if live.Revision() <= s.revision || ok && live.Revision() <= known.live.Revision() {
		return
	}
	// What the watch will never deliver must not be added, since nothing would take it out again.
	if matches := s.labels.Matches(labels.Set(live.Labels)); matches || ok {
		s.entries[keyOf(live)] = entry{live: live.Trimmed(), deleted: !matches}
	}
}

// Epoch grows each time that the selection is listed, which it is after every change of its CRD.
func (s *Store) Epoch() uint64 {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.epoch
}

// Forget records that an object is gone.
func (s *Store) Forget(live *object.Live) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if known, ok := s.entries[keyOf(live)]; ok && known.live.UID == live.UID {
		s.entries[keyOf(live)] = entry{live: known.live, deleted: true}
	}
}

// AwaitDelivery returns once the handles have been told of every change that Get has shown.
func (s *Store) AwaitDelivery() {
	s.delivering.Lock()
	defer s.delivering.Unlock()
}

// observe takes one watch event.
func (s *Store) observe(live *object.Live, gone bool) {
	s.delivering.Lock()
	defer s.delivering.Unlock()
	s.mu.Lock()
	key := keyOf(live)
	known, ok := s.entries[key]
	s.revision = max(s.revision, live.Revision())
	switch {
	case ok && known.live.Revision() > live.Revision():
	case gone:
		delete(s.entries, key)
	case ok && !known.deleted && known.live.ResourceVersion == live.ResourceVersion:
		// For a moment after a CRD changes, a watch still decodes by the old schema, and a write's answer by the new.
	case known.deleted && known.live.UID == live.UID && s.labels.Matches(labels.Set(known.live.Labels)):
		s.entries[key] = entry{live: live, deleted: true}
	default:
		s.entries[key] = entry{live: live}
	}
	handles := s.handles
	s.mu.Unlock()
	tell(handles, Change{Old: known.live, New: live, Gone: gone})
}

// replace takes a whole list.
func (s *Store) replace(items []*object.Live, version string) {
	revision, _ := strconv.ParseUint(version, 10, 64)
	fresh := make(map[types.NamespacedName]entry, len(items))
	for _, live := range items {
		fresh[keyOf(live)] = entry{live: live}
	}
	s.delivering.Lock()
	defer s.delivering.Unlock()
	s.mu.Lock()
	// A list from before what the watch has already shown means that etcd was restored from a backup.
	rewound := revision < s.revision
	var changes []Change
	for key, known := range s.entries {
		listed, still := fresh[key]
		switch {
		case !rewound && (known.live.Revision() > revision || known.deleted && still && listed.live.UID == known.live.UID):
			fresh[key] = known
		case !still:
			changes = append(changes, Change{Old: known.live, New: known.live, Gone: true})
		}
	}
	for key, e := range fresh {
		if old := s.entries[key].live; s.epoch > 0 && (old == nil || !old.ReadsAs(e.live) || old.Revision() > s.revision) {
			changes = append(changes, Change{Old: old, New: e.live})
		}
	}
	s.entries, s.revision, s.epoch = fresh, revision, s.epoch+1
	handles := s.handles
	s.mu.Unlock()
	tell(handles, changes...)
}

func tell(handles []*Handle, changes ...Change) {
	for _, change := range changes {
		for _, handle := range handles {
			handle.notify(change)
		}
	}
}
