package cache

import (
	"context"
	"errors"
	"math"
	"strings"
	"sync"
	"time"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/jsonnet-controller/jsonnet-controller/internal/cluster"
	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
)

// ErrLoading is a store whose first list is taking long. It is worth asking again soon.
var ErrLoading = errors.New("the cache is still loading")

// health is whether a store can be believed.
type health struct {
	mu sync.Mutex
	// err is nil while the watch is up.
	err error
	// started is when the latest attempt began, and ended is closed when it succeeds or fails.
	started time.Time
	ended   chan struct{}
	// hurry cuts the pause before the next attempt short.
	hurry chan struct{}
}

func newHealth() health {
	return health{err: ErrLoading, started: time.Now(), ended: make(chan struct{}), hurry: make(chan struct{}, 1)}
}

func (h *health) begin() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.started = time.Now()
}

func (h *health) end(err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.err = err
	close(h.ended)
	h.ended = make(chan struct{})
}

// Err returns why the store cannot be believed, or nil.
func (s *Store) Err() error {
	s.health.mu.Lock()
	defer s.health.mu.Unlock()
	return s.health.err
}

// Ready waits briefly for the store to become current, and says why if it does not. A store that failed is tried
// again, so that a fixed cause heals at the next use. The waits count from the start of an attempt and not of the
// call, so that a hanging API cannot hold one worker after another.
func (s *Store) Ready(ctx context.Context) error {
	h := &s.health
	h.mu.Lock()
	err, ended, deadline := h.err, h.ended, h.started.Add(3*time.Second)
	if err != nil && !errors.Is(err, ErrLoading) {
		deadline = time.Now()
		if time.Since(h.started) > 500*time.Millisecond {
			select {
			case h.hurry <- struct{}{}:
				deadline = deadline.Add(time.Second)
			default:
			}
		}
	}
	h.mu.Unlock()
	if err == nil {
		return nil
	}
	select {
	case <-ended:
	case <-time.After(time.Until(deadline)):
	case <-ctx.Done():
		return ctx.Err()
	}
	return s.Err()
}

// Loaded is Ready without a bound on the wait for the first list.
func (s *Store) Loaded(ctx context.Context) error {
	s.health.mu.Lock()
	err, ended := s.health.err, s.health.ended
	s.health.mu.Unlock()
	if errors.Is(err, ErrLoading) {
		select {
		case <-ended:
		case <-ctx.Done():
		}
	}
	return s.Ready(ctx)
}

// run keeps the store current until ctx ends.
func (s *Store) run(ctx context.Context, client *cluster.Client) {
	// Failures reach users through Ready, on the parents that they affect.
	quiet := logr.Discard()
	ctx = logr.NewContext(ctx, quiet)
	feed := &feed{store: s, client: client}
	requests := pagedOnly{&toolscache.ListWatch{ListWithContextFunc: feed.list, WatchFuncWithContext: feed.watch}}
	reflector := toolscache.NewReflectorWithOptions(requests, &object.Live{}, feed, toolscache.ReflectorOptions{
		Name: Key(s.selection), Logger: &quiet,
		Backoff: &wait.Backoff{Duration: 200 * time.Millisecond, Cap: 3 * time.Second, Factor: 2, Jitter: 0.5, Steps: math.MaxInt},
	})
	const shortest, longest = 250 * time.Millisecond, 30 * time.Second
	for pause := shortest; ctx.Err() == nil; pause = min(2*pause, longest) {
		s.health.begin()
		began := time.Now()
		feed.watchedUntil = time.Time{}
		if err := reflector.ListAndWatchWithContext(ctx); err != nil && !errors.Is(err, errCutShort) {
			s.health.end(feed.cause(err))
		} else if time.Since(began) > pause {
			pause = shortest
		} else {
			// Nobody hurries a store that looks healthy, so it must not stay stale for long.
			pause = min(pause, 2*time.Second)
		}
		select {
		case <-time.After(wait.Jitter(pause, 0.2)):
		case <-s.health.hurry:
		case <-ctx.Done():
		}
	}
}

// feed joins a reflector to the client on one side and the store on the other.
type feed struct {
	store  *Store
	client *cluster.Client
	// watchedUntil is when the last watch should have ended by itself.
	watchedUntil time.Time

	// mu guards failure, since the reflector lists on a goroutine that can outlive its call.
	mu      sync.Mutex
	failure error
}

func (f *feed) note(err error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.failure = err
	return err
}

// cause returns the client's own error, without the reflector's wrapping, which names Go types.
func (f *feed) cause(wrapped error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.failure != nil {
		return f.failure
	}
	return wrapped
}

func (f *feed) list(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	objects, version, err := f.client.List(ctx, f.store.selection)
	list := &metav1.List{ListMeta: metav1.ListMeta{ResourceVersion: version}}
	for _, live := range objects {
		list.Items = append(list.Items, runtime.RawExtension{Object: live})
	}
	return list, f.note(err)
}

// errCutShort asks for a new list. The only sign that a CRD has changed, and with it how its objects read, is that the
// API server ends their watches early.
var errCutShort = errors.New("the watch was cut short")

func (f *feed) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	asked := time.Now()
	stream, err := f.client.Watch(ctx, f.store.selection, options)
	if f.note(err) != nil {
		return nil, err
	}
	// A CRD's group has a dot.
	if asked.Before(f.watchedUntil) && strings.Contains(f.store.selection.Resource.Group, ".") {
		stream.Stop()
		return nil, errCutShort
	}
	f.watchedUntil = asked.Add(time.Duration(*options.TimeoutSeconds) * time.Second)
	f.store.health.end(nil)
	return stream, nil
}

func (f *feed) Add(item any) error { return f.Update(item) }
func (f *feed) Resync() error      { return nil }

func (f *feed) Update(item any) error {
	f.store.observe(item.(*object.Live), false)
	return nil
}

func (f *feed) Delete(item any) error {
	f.store.observe(item.(*object.Live), true)
	return nil
}

func (f *feed) Replace(items []any, version string) error {
	objects := make([]*object.Live, len(items))
	for i, item := range items {
		objects[i] = item.(*object.Live)
	}
	f.store.replace(objects, version)
	return nil
}

// pagedOnly turns off streaming lists, which would hide a refused list behind the reflector's own retries.
type pagedOnly struct{ *toolscache.ListWatch }

func (pagedOnly) IsWatchListSemanticsUnSupported() bool { return true }
