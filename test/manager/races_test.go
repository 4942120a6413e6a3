package manager_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/jsonnet-controller/jsonnet-controller/internal/testenv"
)

// overtake has act run between the manager's decision and the arrival of its first matching request.
func overtake(w *testenv.World, method, path string, cause, act func()) {
	reached, proceed := make(chan struct{}), make(chan struct{})
	tell := sync.OnceFunc(func() { close(reached) })
	defer close(proceed)
	w.Proxy.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == method && strings.HasSuffix(r.URL.Path, path) {
			tell()
			<-proceed
		}
		next.ServeHTTP(rw, r)
	})
	cause()
	<-reached
	act()
}

func TestPruneFalseSetAtTheLastMomentIsHonoured(t *testing.T) {
	w := run(t, "", nil)
	w.Render("p", cm("a", "1"))
	w.AwaitReason("p", "Applied")
	overtake(w, http.MethodDelete, "/configmaps/a", func() { w.Render("p") }, func() {
		w.Patch(configMap, "a", `metadata: {annotations: {jsonnet-controller.io/prune: "false"}}`)
	})
	w.AwaitReason("p", "Applied")
	expect(t, "references", len(w.Await(configMap, "a").GetOwnerReferences()), 0)
	expect(t, "inventory", inventoryOf(w, "p"), "")
}

func TestStrangerThatTakesANameAtTheLastMomentIsLeftAlone(t *testing.T) {
	w := run(t, "", nil)
	w.Render("p", cm("a", "1"))
	w.AwaitReason("p", "Applied")
	stranger := w.Get(configMap, "a")
	overtake(w, http.MethodDelete, "/configmaps/a", func() { w.Render("p") }, func() {
		w.Delete(configMap, "a")
		stranger = w.Create(configMap, "a", `data: {v: theirs}`)
	})
	w.AwaitReason("p", "Applied")
	unchanged(w, stranger)

	overtake(w, http.MethodPatch, "/configmaps/b", func() { w.Render("p", cm("b", "1")) }, func() {
		stranger = w.Create(configMap, "b", `data: {v: theirs}`)
	})
	w.AwaitReason("p", "Conflict", "ConfigMap $NS/b")
	unchanged(w, stranger)
}

func TestChildThatIsTerminatingComesBack(t *testing.T) {
	w := run(t, "", nil)
	frozen := func(value string) string {
		return `{apiVersion: v1, kind: ConfigMap, immutable: true, data: {v: "` + value + `"}, ` + meta("a", "update=recreate") + `}`
	}
	w.Render("p", frozen("1"))
	w.AwaitReason("p", "Applied")
	// First someone deletes it, and then the manager does, to recreate it.
	for i, remove := range []func(){func() { w.Delete(configMap, "a") }, func() { w.Render("p", frozen("2")) }} {
		old := w.Get(configMap, "a")
		w.Patch(configMap, "a", `metadata: {finalizers: [example.com/hold]}`)
		remove()
		w.AwaitReason("p", "Progressing", "the old object")
		w.Patch(configMap, "a", `metadata: {finalizers: null}`)
		w.AwaitReason("p", "Applied")
		now := w.Get(configMap, "a")
		expect(t, "a new object with the value", now.GetUID() != old.GetUID() && field(now, "data v") == fmt.Sprint(i+1), true)
	}
}

func TestDeletionThatTheWatchMissedIsRepaired(t *testing.T) {
	t.Parallel()
	w := env.World(t, "", nil)
	// The children's first watch shows nothing, and then expires.
	expire := make(chan struct{})
	var first sync.Once
	w.Proxy.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		blind := false
		if testenv.Describe(r).Watch && strings.HasSuffix(r.URL.Path, "/configmaps") {
			first.Do(func() { blind = true })
		}
		if !blind {
			next.ServeHTTP(rw, r)
			return
		}
		rw.(http.Flusher).Flush()
		select {
		case <-expire:
			_, _ = rw.Write([]byte(`{"type":"ERROR","object":{"apiVersion":"v1","kind":"Status","status":"Failure","reason":"Expired","code":410}}`))
		case <-r.Context().Done():
		}
	})
	w.Run().Render("p", cm("a", "1"))
	w.AwaitReason("p", "Applied")
	w.Delete(configMap, "a")
	close(expire)
	w.Await(configMap, "a")
}

func TestWaitForAJobThatCameAndWentWithinOnePass(t *testing.T) {
	w := run(t, "", nil)
	// The status is the pass's last write.
	overtake(w, http.MethodPatch, "/p/status", func() { w.Render("p", jobOf("j", "m:1"), cm("app", "1", "wait-for=job j")) }, func() {
		endJob(w, "j", true)
		w.Delete(job, "j")
		// Watches keep their order, so once a later Job has been seen, so has that deletion.
		w.Render("q", jobOf("later", "m:1"), cm("later", "1", "wait-for=job later"))
		endJob(w, "later", true)
		w.AwaitReason("q", "Applied")
	})
	w.AwaitReason("p", "Applied")
	expect(t, "the Job", w.Get(job, "j"), nil)
}
