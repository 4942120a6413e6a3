// Package collector_test runs the manager beside Kubernetes' garbage collector and namespace controller.
package collector_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/jsonnet-controller/jsonnet-controller/internal/devcluster"
	"github.com/jsonnet-controller/jsonnet-controller/internal/testenv"
)

var env testenv.Env

func TestMain(m *testing.M) { testenv.Run(m, &env, env.InstallWidgets) }

const (
	widget    = testenv.Widget
	configMap = "v1/ConfigMap"
	job       = "batch/v1/Job"
)

type files = map[string]string

// family returns a world whose Widget p has one child beside it and one in another namespace.
func family(t *testing.T, f files) (w *testenv.World, far string) {
	t.Parallel()
	env.NeedControllers(t)
	w, far = env.World(t, `"reads": ["secrets"]`, f).Run(), env.Namespace(t)
	w.Create("v1/Secret", "settings", `{}`)
	w.Render("p", `{apiVersion: v1, kind: ConfigMap, metadata: {name: near}}`, `{apiVersion: v1, kind: ConfigMap, metadata: {name: far, namespace: `+far+`}}`)
	w.AwaitReason("p", "Applied")
	return w, far + "/far"
}

func expectLeft(w *testenv.World, names ...string) {
	w.T.Helper()
	for _, name := range names {
		if child := w.Get(configMap, name); child == nil || len(child.GetOwnerReferences()) > 0 || child.GetDeletionTimestamp() != nil {
			w.T.Errorf("%s should be left, without an owner reference, but is %v", name, child)
		}
	}
}

func TestOrphanKeepsTheChildren(t *testing.T) {
	orphan := client.PropagationPolicy("Orphan")
	t.Run("manager up", func(t *testing.T) {
		w, far := family(t, nil)
		w.Delete(widget, "p", orphan)
		w.AwaitGone(widget, "p")
		expectLeft(w, "near", far)
	})
	t.Run("manager down", func(t *testing.T) {
		w, far := family(t, nil)
		w.Stop()
		w.Delete(widget, "p", orphan)
		w.AwaitField(widget, "p", "metadata finalizers", "[jsonnet-controller.io/jsonnet-controller]")
		w.Run().AwaitGone(widget, "p")
		expectLeft(w, "near", far)
	})
	// Either cache can be the one that is behind.
	for _, late := range []string{"widgets", "configmaps"} {
		t.Run("late "+late, func(t *testing.T) {
			w, far := family(t, nil)
			w.Stop()
			var dam sync.RWMutex
			w.Proxy.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
				if testenv.Describe(r).Watch && strings.HasSuffix(r.URL.Path, late) {
					rw = dammed{rw, &dam}
				}
				next.ServeHTTP(rw, r)
			})
			w.Run().AwaitIdle(1)
			dam.Lock()
			open := sync.OnceFunc(dam.Unlock)
			defer open()
			w.Proxy.Take(nil)
			w.Delete(widget, "p", orphan)
			if late == "widgets" {
				testenv.Eventually(t, func() error {
					if len(w.Proxy.Take(func(r testenv.Request) bool { return strings.HasSuffix(r.Path, "/widgets/p") })) == 0 {
						return fmt.Errorf("the manager has not asked for the parent")
					}
					return nil
				})
				open()
			}
			w.AwaitGone(widget, "p")
			expectLeft(w, "near", far)
		})
	}
}

// dammed holds a watch's events back while the lock is taken.
type dammed struct {
	http.ResponseWriter
	dam *sync.RWMutex
}

func (d dammed) Write(p []byte) (int, error) {
	d.dam.RLock()
	defer d.dam.RUnlock()
	return d.ResponseWriter.Write(p)
}

func (d dammed) Unwrap() http.ResponseWriter { return d.ResponseWriter }

func TestForegroundDeletionLeavesNothing(t *testing.T) {
	w, far := family(t, nil)
	w.Delete(widget, "p", client.PropagationPolicy("Foreground"))
	w.AwaitGone(widget, "p")
	if w.Get(configMap, "near") != nil || w.Get(configMap, far) != nil {
		t.Error("a child is left")
	}
}

func TestSuspendedParentLeavesItsChildren(t *testing.T) {
	w, far := family(t, nil)
	w.Patch(widget, "p", `metadata: {annotations: {jsonnet-controller.io/suspend: "true"}}`)
	w.Delete(widget, "p")
	w.AwaitGone(widget, "p")
	expectLeft(w, "near", far)
}

const backup = `{apiVersion: 'batch/v1', kind: 'Job', metadata: {generateName: 'backup-'},
	spec: {ttlSecondsAfterFinished: 0, template: {spec: {restartPolicy: 'Never', containers: [{name: 'c', image: 'backup'}]}}}}`

func TestBeforeDeleteJobRemovedByItsTTL(t *testing.T) {
	w, far := family(t, files{"t/beforedelete/a.jsonnet": backup})
	go devcluster.FakeWorkloads(t.Context(), w.Client, w.NS)
	w.Delete(widget, "p")
	w.AwaitGone(widget, "p")
	w.AwaitGone(configMap, far)
	w.AwaitCount(job, 0)
	if created := w.Proxy.Take(func(r testenv.Request) bool { return r.Method == http.MethodPost && strings.HasSuffix(r.Path, "/jobs") }); len(created) != 1 {
		t.Errorf("the Job was created %d times", len(created))
	}
}

func TestNamespaceDeletedWithParentsInIt(t *testing.T) {
	const reading = `assert (import 'controller.libsonnet').get('secrets', 'settings') != null; `
	for name, f := range map[string]files{
		"handlers that render":        {"t/beforedelete/a.jsonnet": backup, "t/ondelete/a.jsonnet": backup},
		"handlers that read the ruin": {"t/beforedelete/a.jsonnet": reading + backup, "t/ondelete/a.jsonnet": reading + backup},
	} {
		t.Run(name, func(t *testing.T) {
			w, far := family(t, f)
			w.Delete("v1/Secret", "settings")
			w.Delete("v1/Namespace", "/$NS")
			w.AwaitGone("v1/Namespace", "/$NS")
			w.Manager.WaitFor("HandlerSkipped")
			if w.Get(configMap, far) != nil {
				t.Error("the child in another namespace is left")
			}
		})
	}
}
