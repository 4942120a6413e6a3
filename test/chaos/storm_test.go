package chaos_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/jsonnet-controller/jsonnet-controller/internal/testenv"
)

// weather decides which requests go wrong. The seed fixes the sequence, though not which request meets which turn.
type weather struct {
	*subject
	mu       sync.Mutex
	random   *rand.Rand
	injected map[string]int
	writes   atomic.Int64
}

func (f *weather) roll(watch bool) string {
	f.mu.Lock()
	defer f.mu.Unlock()
	fault, faults := "", []string{"429", "500", "time-out", "time-out after the write", "reply lost"}
	if n := f.random.IntN(100); watch && n < 15 {
		fault = "expired watch"
	} else if n < 10 {
		fault = faults[n%len(faults)]
	}
	f.injected[fault]++
	return fault
}

func refuse(w http.ResponseWriter, code int, reason string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	fmt.Fprintf(w, `{"kind":"Status","apiVersion":"v1","status":"Failure","reason":%q,"code":%d,"message":"injected"}`, reason, code)
}

func (f *weather) intercept(w http.ResponseWriter, r *http.Request, next http.Handler) {
	request := testenv.Describe(r)
	if request.IsWrite() {
		f.writes.Add(1)
	}
	switch fault := f.roll(request.Watch); fault {
	case "":
		f.forward(w, r, next)
	case "expired watch":
		fmt.Fprint(w, `{"type":"ERROR","object":{"kind":"Status","apiVersion":"v1","status":"Failure","reason":"Expired","code":410,"message":"too old"}}`)
	case "429":
		w.Header().Set("Retry-After", "1")
		refuse(w, http.StatusTooManyRequests, "TooManyRequests")
	case "500":
		refuse(w, http.StatusInternalServerError, "InternalError")
	default:
		if fault != "time-out" && request.IsWrite() {
			f.forward(httptest.NewRecorder(), r, next)
		}
		if fault == "reply lost" {
			panic(http.ErrAbortHandler)
		}
		refuse(w, http.StatusGatewayTimeout, "Timeout")
	}
}

// meddle does one random thing to a parent or its child.
func (s *subject) meddle(random *rand.Rand, name string) {
	parts := ""
	for _, part := range "afrsw" {
		if random.IntN(3) > 0 {
			parts += string(part)
		}
	}
	if random.IntN(10) == 0 {
		parts += "x"
	}
	spec, choice := s.spec(parts, fmt.Sprint(random.IntN(4))), random.IntN(10)
	// The manager races with all of this, so an object that has just gone is no error.
	switch parent, child := s.Get(testenv.Widget, name), s.Get(configMap, name+"-a"); {
	case parent == nil:
		s.Create(testenv.Widget, name, spec)
	case parent.GetDeletionTimestamp() != nil:
	case choice < 2:
		// Without a precondition, the server can delete a parent in the very moment that it gets its finalizer. The
		// manager makes up for that from memory, which a kill would erase.
		if err := s.Client.Delete(s.T.Context(), parent, client.Preconditions{ResourceVersion: new(parent.GetResourceVersion())}); !apierrors.IsConflict(err) {
			testenv.Must(s.T, err)
		}
	case choice == 2 && child != nil:
		testenv.Must(s.T, client.IgnoreNotFound(s.Client.Delete(s.T.Context(), child)))
	case choice == 3 && child != nil:
		testenv.Must(s.T, client.IgnoreNotFound(s.Client.Patch(s.T.Context(), child, client.RawPatch("application/merge-patch+json", []byte(`{"data":{"v":"drift"}}`)))))
	default:
		s.Patch(testenv.Widget, name, spec)
	}
}

// It restarts the API server, and so runs alone.
func TestRandomEditsInAStorm(t *testing.T) {
	parents, kills, restarts := size(30, 200), size(6, 50), size(1, 3)
	t.Logf("seed %d: %d parents, %d kills, %d API server restarts", *seed, parents, kills, restarts)
	s, random := newSubject(t), rand.New(rand.NewPCG(*seed, 1))
	storm := &weather{subject: s, random: rand.New(rand.NewPCG(*seed, 2)), injected: map[string]int{}}
	s.Proxy.Intercept(storm.intercept)
	meddle := func(times int) {
		for range times {
			s.meddle(random, fmt.Sprint("p", random.IntN(parents)))
		}
	}
	for i := range parents {
		s.meddle(random, fmt.Sprint("p", i))
	}
	for kill := range kills {
		// A manager that cannot reach discovery at its start exits, and a kubelet would start it again.
		for s.Launch(); !s.watching(); s.Launch() {
			s.Manager.Kill()
		}
		target := storm.writes.Load() + int64(1+random.IntN(size(3*parents, parents)))
		if kill%(kills/restarts) == kills/restarts/2 {
			testenv.Must(t, env.RestartAPIServer())
		}
		// The kill comes in the middle of work: edits go on until the manager has made some more writes.
		meddle(parents / 10)
		testenv.Eventually(t, func() error {
			if meddle(1); storm.writes.Load() < target {
				return fmt.Errorf("the manager has made %d writes of %d", storm.writes.Load(), target)
			}
			return nil
		})
		s.Manager.Kill()
		meddle(parents / 20)
	}
	s.behave()
	for _, p := range s.List(testenv.Widget) {
		if parts := testenv.Field(&p, "spec parts"); len(parts) > 0 && parts[len(parts)-1] == 'x' {
			s.Patch(testenv.Widget, p.GetName(), fmt.Sprintf("spec: {parts: %q}", parts[:len(parts)-1]))
		}
	}
	s.Run()
	s.settle()
	storm.mu.Lock()
	defer storm.mu.Unlock()
	t.Logf("requests by fault: %v; parents in the ledger: %d; handler objects: %d", storm.injected, len(s.ledger), len(s.List("v1/ServiceAccount")))
}

func (s *subject) watching() (up bool) {
	testenv.Eventually(s.T, func() error {
		if up = strings.Contains(s.Manager.Stderr(), `"Watching"`); up || !s.Manager.Running() {
			return nil
		}
		return errors.New("the manager neither watches nor exits")
	})
	return up
}
