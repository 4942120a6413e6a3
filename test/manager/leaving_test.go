package manager_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/jsonnet-controller/jsonnet-controller/internal/testenv"
)

const suspend = `metadata: {annotations: {jsonnet-controller.io/suspend: "true"}}`

// refuseWrites fails every write to a ConfigMap.
func refuseWrites(w *testenv.World) {
	w.Proxy.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if testenv.Describe(r).IsWrite() && strings.Contains(r.URL.Path, "/configmaps") {
			http.Error(rw, "down", http.StatusServiceUnavailable)
			return
		}
		next.ServeHTTP(rw, r)
	})
}

func TestSuspendedParentIsHeldUntilItsChildrenAreSafeFromTheCollector(t *testing.T) {
	w := run(t, "", nil)
	w.Render("p", cm("a", "1"))
	w.AwaitReason("p", "Applied")
	w.Patch(widget, "p", suspend)
	refuseWrites(w)
	w.Delete(widget, "p")
	w.AwaitReason("p", "PruneFailed", "keeps its owner reference", "--cascade=orphan")
	w.Proxy.Intercept(nil)
	w.AwaitGone(widget, "p")
	expect(t, "references", len(w.Await(configMap, "a").GetOwnerReferences()), 0)
}

func TestSuspendedParentWithALostInventoryLeavesItsChildren(t *testing.T) {
	w := run(t, "", nil)
	w.Render("p", cm("a", "1"))
	w.AwaitReason("p", "Applied")
	w.Stop()
	w.Patch(widget, "p", suspend)
	w.Patch(widget, "p", `metadata: {annotations: {`+inventoryKey+`: null}}`)
	w.Delete(widget, "p")
	w.Run().AwaitGone(widget, "p")
	expect(t, "references", len(w.Await(configMap, "a").GetOwnerReferences()), 0)
}

func TestFailedReleaseKeepsTheMarksAndIsRetried(t *testing.T) {
	w := run(t, `"selector": "managed"`, nil)
	w.Create(widget, "p", `{metadata: {labels: {managed: "yes"}}, spec: {children: [`+cm("a", "1")+`]}}`)
	w.AwaitReason("p", "Applied")
	refuseWrites(w)
	w.Patch(widget, "p", `metadata: {labels: null}`)
	w.Manager.WaitFor("Cannot release")
	expect(t, "finalizers", field(w.Get(widget, "p"), "metadata finalizers"), "["+finalizer+"]")
	w.Proxy.Intercept(nil)
	w.AwaitField(widget, "p", "metadata finalizers", "")
	expect(t, "references", len(w.Await(configMap, "a").GetOwnerReferences()), 0)
}

func TestReleaseRefusesANewerInventory(t *testing.T) {
	t.Parallel()
	w := env.World(t, "", nil)
	parent := w.Create(widget, "p", fmt.Sprintf(`metadata: {finalizers: [%s], annotations: {%s: '{"v":2}'}}`, finalizer, inventoryKey))
	release := testenv.Start(t, env.Command(t, "jsonnet-controller", "release", "widgets.test.example.com/p", "-n", w.NS))
	expect(t, "exit code", release.Wait(), 1)
	release.WaitFor("newer release")
	unchanged(w, parent)
}

func TestCRDIsKeptForTheSakeOfAKeptChild(t *testing.T) {
	w := run(t, "", files{"t/manifest.jsonnet": `local c = import 'controller.libsonnet';
		[c.crd('Part', '$NS.example.com'), {apiVersion: '$NS.example.com/v1', kind: 'Part', metadata: {name: 'a'}} + c.prune(false)]`})
	w.Render("p")
	w.AwaitReason("p", "Applied")
	w.Delete(widget, "p")
	w.AwaitGone(widget, "p")
	expect(t, "the CRD is being deleted", w.Await(crdKind, "/parts.$NS.example.com").GetDeletionTimestamp() != nil, false)
	w.Await(w.NS+".example.com/v1/Part", "a")
}

func TestParentDoesNotWaitForItsOwnNamespace(t *testing.T) {
	w := run(t, "", nil)
	w.Render("p", `{apiVersion: v1, kind: Namespace, `+meta("$NS", "adopt=true")+`}`)
	w.AwaitReason("p", "Applied")
	w.Delete(widget, "p")
	w.AwaitGone(widget, "p")
	expect(t, "the namespace is being deleted", w.Get("v1/Namespace", "/$NS").GetDeletionTimestamp() != nil, true)
}

func TestLostInventoryFindsAChildAtAVersionThatIsGone(t *testing.T) {
	w := run(t, "", nil)
	w.Render("p", deploymentOf("d", "app:1"))
	w.AwaitReason("p", "Progressing")
	w.Stop()
	w.Render("p", strings.Replace(deploymentOf("d", "app:1"), "apps/v1", "apps/v1beta1", 1))
	w.Patch(widget, "p", `metadata: {annotations: {`+inventoryKey+`: null}}`)
	w.Delete(widget, "p")
	w.Run().AwaitGone(widget, "p")
	expect(t, "the child", w.Get(deployment, "d"), nil)
}
