package deploy_test

import (
	"fmt"
	"net/http"
	"path"
	"strings"
	"sync"
	"testing"

	"github.com/jsonnet-controller/jsonnet-controller/internal/testenv"
)

// shard is a manager behind a proxy of its own.
type shard struct {
	*testenv.Process
	proxy *testenv.Proxy

	mu        sync.Mutex
	selectors []string
}

func startShard(t *testing.T, watches, namespace, name string) *shard {
	s := &shard{proxy: env.Proxy(t)}
	s.proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, "/configmaps") {
			s.mu.Lock()
			s.selectors = append(s.selectors, r.URL.Query().Get("labelSelector"))
			s.mu.Unlock()
		}
		next.ServeHTTP(w, r)
	})
	s.Process = startManager(t, watches, "--kubeconfig", s.proxy.Kubeconfig, "--selector", "shard="+name, "--leader-elect", "--leader-election-namespace", namespace)
	s.WaitFor("Watching")
	return s
}

// written returns the ConfigMaps that the shard has changed or deleted since the last call.
func (s *shard) written() (written []string) {
	for _, r := range s.proxy.Take(func(r testenv.Request) bool { return r.IsWrite() && strings.Contains(r.Path, "/configmaps/") }) {
		written = append(written, path.Base(r.Path))
	}
	return written
}

func TestShardsKeepToTheirOwnParents(t *testing.T) {
	t.Parallel()
	namespace := env.Namespace(t)
	watches := project(t, notes(namespace))
	shards := map[string]*shard{"a": startShard(t, watches, namespace, "a"), "b": startShard(t, watches, namespace, "b")}
	for name := range shards {
		writeNote(t, namespace, name, name, "one")
		awaitCopy(t, namespace, name, "one")
	}
	const shardLabel = `{.metadata.labels.jsonnet-controller\.io/shard}`
	labelOfA, labelOfB := field(t, namespace, "configmap/a-copy", shardLabel), field(t, namespace, "configmap/b-copy", shardLabel)
	for name := range shards {
		kubectl(t, namespace, `patch configmap `+name+`-copy --patch {"data":{"text":"edited"}}`)
		awaitCopy(t, namespace, name, "one")
		kubectl(t, namespace, "delete configmap "+name+"-copy --wait=false")
		awaitCopy(t, namespace, name, "one")
	}
	// This puts the child into the other shard's cache.
	kubectl(t, namespace, "label configmap a-copy --overwrite jsonnet-controller.io/shard="+labelOfB)
	await(t, namespace, "configmap/a-copy", shardLabel, labelOfA)
	kubectl(t, namespace, "delete configmap a b --timeout=90s")
	await(t, namespace, "configmaps"+owned, names, "")

	if leases := strings.Fields(field(t, namespace, "leases", names)); len(leases) != 2 {
		t.Errorf("the leases are %v, want two", leases)
	}
	for name, label := range map[string]string{"a": labelOfA, "b": labelOfB} {
		s := shards[name]
		s.Stop()
		written := s.written()
		s.mu.Lock()
		selectors := s.selectors
		s.mu.Unlock()
		if len(written) == 0 || len(selectors) == 0 {
			t.Fatalf("the proxy saw nothing of shard %s", name)
		}
		for _, object := range written {
			if object != name && object != name+"-copy" {
				t.Errorf("shard %s wrote to %s", name, object)
			}
		}
		for _, selector := range selectors {
			if !strings.HasSuffix(selector, "shard="+name) && !strings.HasSuffix(selector, "jsonnet-controller.io/shard="+label) {
				t.Errorf("shard %s listed or watched %q, which is more than its share", name, selector)
			}
		}
	}
}

func TestAParentMovesBetweenShardsWithItsChildren(t *testing.T) {
	t.Parallel()
	namespace := env.Namespace(t)
	watches := project(t, notes(namespace))
	a := startShard(t, watches, namespace, "a")
	writeNote(t, namespace, "moved", "a", "one")
	awaitEvents(t, namespace, "oncreate")
	// The event is over once the parent no longer records it as started.
	testenv.Eventually(t, func() error {
		if inventory := field(t, namespace, "configmap/moved", "{.metadata.annotations}"); strings.Contains(inventory, "oncreate") {
			return fmt.Errorf("the parent has %s", inventory)
		}
		return nil
	})
	child := field(t, namespace, "configmaps"+owned, uids)
	a.written()

	// The other shard is not up yet, so nobody could put back what the first one removed.
	kubectl(t, namespace, "label configmap moved --overwrite shard=b")
	writeNote(t, namespace, "stays", "a", "one")
	awaitCopy(t, namespace, "stays", "one")
	await(t, namespace, "configmap/moved", "{.metadata.finalizers[*]}", "jsonnet-controller.io/note")

	b := startShard(t, watches, namespace, "b")
	kubectl(t, namespace, `patch configmap moved-copy --patch {"data":{"text":"edited"}}`)
	awaitCopy(t, namespace, "moved", "one")
	awaitEvents(t, namespace, "oncreate oncreate")
	// Only a watch can wake the new shard for this one.
	kubectl(t, namespace, `patch configmap moved-copy --patch {"data":{"text":"again"}}`)
	awaitCopy(t, namespace, "moved", "one")
	await(t, namespace, "configmap/moved-copy", "{.metadata.uid}", child)
	kubectl(t, namespace, "delete configmap moved --timeout=90s")
	await(t, namespace, "configmaps"+owned, names, "stays-copy")

	if written := strings.Join(a.written(), " "); strings.Contains(written, "moved") {
		t.Errorf("after the move, the old shard wrote to: %s", written)
	}
	if strings.Contains(b.Stderr(), "Created a handler's object") {
		t.Error("the move ran a handler")
	}
}
