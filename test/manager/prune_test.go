package manager_test

import (
	"net/http"
	"strings"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/jsonnet-controller/jsonnet-controller/internal/testenv"
)

func TestRefusedDeleteStaysTracked(t *testing.T) {
	w := run(t, "", nil)
	w.Render("p", cm("a", "1"), cm("b", "1"))
	w.AwaitReason("p", "Applied")
	lift := deny(w, "DELETE", "configmaps", "'no deleting'", func() error { return w.Client.Delete(t.Context(), w.Get(configMap, "b"), client.DryRunAll) })
	w.Render("p", cm("a", "1"))
	w.AwaitReason("p", "PruneFailed", "ConfigMap $NS/b", "no deleting")
	expect(t, "tracked", strings.Contains(inventoryOf(w, "p"), `"b"`), true)
	w.Delete(widget, "p")
	w.AwaitReason("p", "PruneFailed", "2 children failed")
	lift()
	w.AwaitGone(widget, "p")
	expect(t, "children left", len(w.List(configMap)), 0)
}

func TestTerminatingChildStaysTracked(t *testing.T) {
	w := run(t, "", nil)
	w.Render("p", cm("a", "1"), cm("slow", "1"))
	w.AwaitReason("p", "Applied")
	w.Patch(configMap, "slow", `metadata: {finalizers: [example.com/hold]}`)
	w.Render("p", cm("a", "1"))
	w.AwaitReason("p", "Progressing", "ConfigMap $NS/slow")
	expect(t, "tracked", strings.Contains(inventoryOf(w, "p"), "slow"), true)
	w.Patch(configMap, "slow", `metadata: {finalizers: null}`)
	w.AwaitReason("p", "Applied")
	expect(t, "tracked", strings.Contains(inventoryOf(w, "p"), "slow"), false)
}

func TestWhatHoldsDataStaysUntilTheParentGoes(t *testing.T) {
	w := run(t, "", nil)
	w.Render("p", claimOf("data"), claimOf("scratch", "prune=true"), secretOf("password", "data: {}", "generate=password"))
	w.AwaitReason("p", "Progressing")
	for _, name := range []string{"data", "scratch"} {
		w.Patch(claim, name, `metadata: {finalizers: null}`)
	}
	w.Render("p")
	w.AwaitReason("p", "Applied", "PersistentVolumeClaim $NS/data", "Secret $NS/password")
	w.AwaitEvent("Retained", prefix+"prune")
	expect(t, "the claim that may be pruned", w.Get(claim, "scratch"), nil)
	expect(t, "kept", len(w.List(claim))+len(w.List(secret)), 2)

	w.Stop()
	w.Proxy.Take(nil)
	w.Run().AwaitIdle(1)
	noWrites(w, "after a restart")
	w.Delete(widget, "p")
	w.AwaitGone(widget, "p")
	expect(t, "kept", len(w.List(claim))+len(w.List(secret)), 0)
}

func TestPruneFalseLetsGoAndIsTakenBack(t *testing.T) {
	w := run(t, "", nil)
	w.Render("p", cm("kept", "1", "prune=false"), cm("live", "1"), cm("dropped", "1", "prune=false"))
	w.AwaitReason("p", "Applied")
	kept := w.Get(configMap, "kept")
	expect(t, "references", len(kept.GetOwnerReferences()), 0)
	w.Patch(configMap, "live", `metadata: {annotations: {jsonnet-controller.io/prune: "false"}}`)
	w.AwaitField(configMap, "live", "metadata ownerReferences", "")

	w.Render("p", cm("kept", "1", "prune=false"), cm("live", "1"))
	w.AwaitReason("p", "Applied")
	expect(t, "tracked", strings.Contains(inventoryOf(w, "p"), "dropped"), false)
	w.Delete(widget, "p")
	w.AwaitGone(widget, "p")
	expect(t, "children left", len(w.List(configMap)), 3)

	w.Render("p", cm("kept", "2"))
	parent := w.AwaitReason("p", "Applied")
	expect(t, "UID", w.Get(configMap, "kept").GetUID(), kept.GetUID())
	expect(t, "owner, now that it may be deleted", w.Get(configMap, "kept").GetOwnerReferences()[0].UID, parent.GetUID())
}

func TestNamespaceIsKeptForTheSakeOfAKeptChild(t *testing.T) {
	w := run(t, "", nil)
	w.Render("p", `{apiVersion: v1, kind: Namespace, metadata: {name: $NS-inner}}`, cm("$NS-inner/kept", "1", "prune=false"))
	w.AwaitReason("p", "Applied")
	w.Delete(widget, "p")
	w.AwaitGone(widget, "p")
	expect(t, "the namespace is being deleted", w.Get("v1/Namespace", "/$NS-inner").GetDeletionTimestamp() != nil, false)
}

func TestWatchThatNeverPrunes(t *testing.T) {
	w := run(t, `"prune": false`, nil)
	w.Render("p", cm("a", "1"), cm("b", "1"))
	w.AwaitReason("p", "Applied")
	w.Render("p", cm("a", "1"))
	w.AwaitReason("p", "Applied")
	w.Delete(widget, "p")
	w.AwaitGone(widget, "p")
	for _, child := range w.AwaitCount(configMap, 2) {
		expect(t, "references", len(child.GetOwnerReferences()), 0)
	}
}

func TestChildWhoseCRDIsGone(t *testing.T) {
	t.Parallel()
	w := env.World(t, "", nil)
	crd := testenv.CRD(w.NS+".example.com", "Part", "Namespaced", false)
	testenv.Must(t, env.InstallCRDs(crd))
	w.Run().Render("p", `{apiVersion: $NS.example.com/v1, kind: Part, metadata: {name: a}}`)
	w.AwaitReason("p", "Applied")
	w.Delete(crdKind, "/"+crd.Name)
	w.AwaitGone(crdKind, "/"+crd.Name)
	w.AwaitReason("p", "ApplyFailed", "Part")
	w.Delete(widget, "p")
	w.AwaitGone(widget, "p")
}

func TestOutageIsNotTakenForGone(t *testing.T) {
	t.Parallel()
	w := env.World(t, "", nil)
	crd := testenv.CRD(w.NS+".example.com", "Part", "Namespaced", false)
	testenv.Must(t, env.InstallCRDs(crd))
	part := crd.Spec.Group + "/v1/Part"
	w.Run().Render("p", `{apiVersion: $NS.example.com/v1, kind: Part, metadata: {name: a}}`)
	w.AwaitReason("p", "Applied")
	w.Stop()
	w.Delete(widget, "p")
	held := func(why string) {
		t.Helper()
		w.AwaitReason("p", "PruneFailed", why)
		expect(t, "tracked", strings.Contains(inventoryOf(w, "p"), "Part"), true)
	}

	// The group is listed, but what it serves cannot be had.
	w.Proxy.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.URL.Path == "/apis" || r.URL.Path == "/api" {
			r.Header.Set("Accept", "application/json")
		}
		if strings.HasPrefix(r.URL.Path, "/apis/"+crd.Spec.Group) {
			http.Error(rw, "down", http.StatusServiceUnavailable)
			return
		}
		next.ServeHTTP(rw, r)
	})
	w.Run()
	held("unavailable")
	w.Stop()
	w.Proxy.Intercept(nil)

	// The objects are still stored, but no version is served.
	serve := func(served bool) {
		testenv.Eventually(t, func() error {
			live := w.Get(crdKind, "/"+crd.Name)
			live.Object["spec"].(map[string]any)["versions"].([]any)[0].(map[string]any)["served"] = served
			return w.Client.Update(t.Context(), live)
		})
	}
	serve(false)
	w.Run()
	held("serves no version")
	serve(true)
	w.AwaitGone(widget, "p")
	expect(t, "children left", len(w.List(part)), 0)
}
