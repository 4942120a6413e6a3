package chaos_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/jsonnet-controller/jsonnet-controller/internal/testenv"
)

// scenario prepares a parent while the manager runs, and starts an operation on it while it is down.
type scenario struct {
	name   string
	before string
	start  func(s *subject)
}

// interruption is what happens once the chosen write has been applied.
type interruption struct {
	name string
	kill bool
	// then changes the user's mind while the manager is down, so that only the inventory can tell what to undo.
	then func(s *subject)
}

func TestEveryWriteCanBeInterrupted(t *testing.T) {
	t.Parallel()
	scenarios := []scenario{
		{"create", "", func(s *subject) { s.Create(testenv.Widget, "p", s.spec("afsw", "1")) }},
		{"update", "ars", func(s *subject) { s.Patch(testenv.Widget, "p", s.spec("afrs", "2")) }},
		{"prune", "afsw", func(s *subject) { s.Patch(testenv.Widget, "p", s.spec("a", "1")) }},
		{"takeover", "", func(s *subject) { s.shellParent("p") }},
		{"delete", "afw", func(s *subject) { s.Delete(testenv.Widget, "p") }},
	}
	interruptions := []interruption{{name: "killed", kill: true}, {name: "reply lost"},
		{name: "killed and deleted", kill: true, then: func(s *subject) {
			if s.Get(testenv.Widget, "p") != nil {
				s.Delete(testenv.Widget, "p")
			}
		}}}
	for i, sc := range scenarios {
		for j, in := range interruptions {
			t.Run(sc.name+"/"+in.name, func(t *testing.T) {
				t.Parallel()
				// The short form takes every third write, and a different third for each kind of interruption.
				step := size(3, 1)
				n, reached := 1+(i+j)%step, true
				for ; reached && !t.Failed(); n += step {
					t.Run(fmt.Sprint("write ", n), func(t *testing.T) { reached = interrupt(t, sc, in, n) })
				}
				if n <= 4 {
					t.Errorf("the operation took fewer than %d writes, so too little was interrupted", n-step)
				}
			})
		}
	}
}

// interrupt reports whether the operation has as many as n writes.
func interrupt(t *testing.T, sc scenario, in interruption, n int) bool {
	s := newSubject(t)
	if sc.before != "" {
		s.Create(testenv.Widget, "p", s.spec(sc.before, "1"))
		s.Run().AwaitReason("p", "Applied")
		s.Stop()
	}
	sc.start(s)
	var writes atomic.Int64
	var reached atomic.Bool
	s.Proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		count := int64(0)
		if request := testenv.Describe(r); request.IsWrite() && !request.IsEvent() {
			count = writes.Add(1)
		}
		switch {
		case count == int64(n):
			s.forward(httptest.NewRecorder(), r, next)
			reached.Store(true)
		case count < int64(n) || !in.kill:
			s.forward(w, r, next)
			return
		}
		// The manager hears nothing more. If it is to be killed, it gets nothing more through either.
		panic(http.ErrAbortHandler)
	})
	s.Run()
	testenv.Eventually(t, func() error {
		if reached.Load() || s.verify() == nil {
			return nil
		}
		return errors.New("the operation neither finished nor reached the write")
	})
	if in.kill {
		s.Manager.Kill()
		if s.behave(); in.then != nil {
			in.then(s)
		}
		s.Run()
	}
	s.settle()
	return reached.Load()
}
