package manager_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/jsonnet-controller/jsonnet-controller/internal/testenv"
)

var errWaiting = errors.New("not yet")

func TestStrangerIsAConflictUntilItGoes(t *testing.T) {
	w := run(t, "", nil)
	stranger := w.Create(configMap, "a", `data: {v: theirs}`)
	w.Render("p", cm("a", "ours"))
	w.AwaitReason("p", "Conflict", "ConfigMap $NS/a", prefix+"adopt")
	w.Render("q", cm("a", "ours"))
	w.AwaitReason("q", "Conflict")
	w.Delete(widget, "q")
	w.AwaitGone(widget, "q")
	unchanged(w, stranger)
	w.Delete(configMap, "a")
	w.AwaitField(configMap, "a", "data v", "ours")
}

func TestCopiedMarksTouchNothingForeign(t *testing.T) {
	w := run(t, "", nil)
	w.Render("p", cm("a", "1"), cm("b", "1"))
	parent := w.AwaitReason("p", "Applied")
	child := w.Get(configMap, "a")

	lookalike := w.Create(configMap, "lookalike", `{}`)
	lookalike.SetLabels(child.GetLabels())
	lookalike.SetAnnotations(child.GetAnnotations())
	testenv.Must(t, w.Client.Update(t.Context(), lookalike))

	// A copy of the whole parent, as `kubectl get -o yaml` and a new name would make.
	w.Create(widget, "copy", fmt.Sprintf(`{metadata: {finalizers: [%s], annotations: {%s: %q}}, spec: {children: [%s]}}`,
		finalizer, inventoryKey, parent.GetAnnotations()[inventoryKey], cm("c", "1")))
	w.AwaitReason("copy", "Applied")
	expect(t, "the copy lists the original's children", strings.Contains(inventoryOf(w, "copy"), `"a"`), false)
	w.Delete(widget, "copy")
	w.AwaitGone(widget, "copy")
	unchanged(w, child)

	w.Render("p", cm("a", "1"))
	w.AwaitGone(configMap, "b")
	w.Delete(widget, "p")
	w.AwaitGone(widget, "p")
	unchanged(w, lookalike)
}

func TestForgedInventoryDeletesNothing(t *testing.T) {
	w := run(t, "", nil)
	w.Render("p", cm("a", "1"), `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NS}}`)
	parent := w.AwaitReason("p", "Applied")
	role := w.Get("rbac.authorization.k8s.io/v1/ClusterRole", "/$NS")
	plain := w.Create(secret, "plain", `{}`)
	// As a StatefulSet's pods point at the StatefulSet.
	dependent := w.Create(configMap, "dependent", fmt.Sprintf(`metadata: {ownerReferences: [{apiVersion: test.example.com/v1, kind: Widget, name: p, uid: %s}]}`, parent.GetUID()))
	forge := func() {
		forged := fmt.Sprintf(`{"v":1,"uid":%q,"children":{"Secret":{"$NS":["plain"]},"ConfigMap":{"$NS":["dependent","a"]},"Namespace":{"":["$NS"]},`+
			`"ClusterRole.rbac.authorization.k8s.io":{"elsewhere":["$NS"]},"Nothing.example.com":{"$NS":["x"]}}}`, parent.GetUID())
		w.Patch(widget, "p", fmt.Sprintf(`metadata: {annotations: {%s: %q}}`, inventoryKey, forged))
	}
	forge()
	w.AwaitField(widget, "p", "metadata annotations "+inventoryKey, parent.GetAnnotations()[inventoryKey])
	unchanged(w, role)
	w.Stop()
	forge()
	w.Delete(widget, "p")
	w.Run().AwaitGone(widget, "p")
	unchanged(w, plain)
	unchanged(w, dependent)
	expect(t, "the namespace is being deleted", w.Get("v1/Namespace", "/$NS").GetDeletionTimestamp() != nil, false)
}

func TestLostInventoryIsRebuilt(t *testing.T) {
	w := run(t, "", files{"t/oncreate/a.jsonnet": marker("created"), "t/onchange/a.jsonnet": marker("changed")})
	replace := func(children ...string) {
		parent := w.Get(widget, "p")
		parent.SetAnnotations(nil)
		parent.SetFinalizers(nil)
		parent.Object["spec"] = w.Parse("children: [" + strings.Join(children, ",") + "]")
		testenv.Must(t, w.Client.Update(t.Context(), parent))
	}
	w.Render("p", cm("a", "0"), cm("b", "1"))
	w.AwaitReason("p", "Applied")
	w.Render("p", cm("a", "1"), cm("b", "1"))
	w.AwaitReason("p", "Applied")

	// A running manager remembers even what the same edit drops.
	replace(cm("a", "1"))
	w.AwaitReason("p", "Applied")
	expect(t, "the dropped child", w.Get(configMap, "b"), nil)
	expect(t, "onchange runs", countNamed(w, configMap, "changed-"), 2)

	w.Stop()
	replace(cm("a", "1"))
	w.Run().AwaitField(widget, "p", "metadata finalizers", "["+finalizer+"]")
	w.AwaitIdle(1)
	w.Render("p", cm("a", "2"))
	w.AwaitReason("p", "Applied")
	expect(t, "onchange runs", countNamed(w, configMap, "changed-"), 3)
	expect(t, "oncreate runs", countNamed(w, configMap, "created-"), 1)

	w.Stop()
	w.Patch(widget, "p", `metadata: {annotations: {`+inventoryKey+`: "{oops"}}`)
	w.Delete(widget, "p")
	w.Run().AwaitGone(widget, "p")
	expect(t, "the child", w.Get(configMap, "a"), nil)
}

func TestNewerInventoryIsLeftAlone(t *testing.T) {
	w := run(t, "", nil)
	w.Create(widget, "p", fmt.Sprintf(`{metadata: {annotations: {%s: '{"v":2,"children":[]}'}}, spec: {children: [%s]}}`, inventoryKey, cm("a", "1")))
	w.AwaitReason("p", "ApplyFailed", "newer release")
	expect(t, "inventory", inventoryOf(w, "p"), `{"v":2,"children":[]}`)
	expect(t, "the child", w.Get(configMap, "a"), nil)
}

func TestAdoption(t *testing.T) {
	w := run(t, "", nil)
	stranger := w.Create(configMap, "a", `data: {v: theirs, extra: kept}`)
	w.Render("p", cm("a", "p", "adopt=true", "prune=false"))
	w.AwaitReason("p", "Applied")
	expect(t, "data", field(w.Get(configMap, "a"), "data"), "map[extra:kept v:p]")

	w.Render("q", cm("a", "q", "adopt=true"))
	w.AwaitReason("q", "Conflict", "belongs to Widget $NS/p")
	w.Render("p")
	w.AwaitReason("q", "Applied")
	expect(t, "value", field(w.Get(configMap, "a"), "data v"), "q")
	expect(t, "UID", w.Get(configMap, "a").GetUID(), stranger.GetUID())
}

func TestTwoWatchesOfOneResourceKeepApart(t *testing.T) {
	w := run(t, "", files{
		"watches.json": `[{"resource": "widgets", "directory": "t", "namespaces": ["$NS"], "status": true},
			{"resource": "test.example.com/v1/Widget", "directory": "u", "namespaces": ["$NS"], "name": "second"}]`,
		"u/manifest.jsonnet": `{apiVersion: 'v1', kind: 'ConfigMap', metadata: {name: 'second'}}`,
	})
	w.Render("p", cm("first", "1"))
	second := w.Await(configMap, "second")
	w.Render("p", cm("second", "1"))
	w.AwaitReason("p", "Conflict", "watch second")
	w.Render("p")
	w.AwaitGone(configMap, "first")
	unchanged(w, second)
	w.Delete(widget, "p")
	w.AwaitGone(widget, "p")
	expect(t, "children left", len(w.List(configMap)), 0)
}

// The API server does this to a parent that is deleted in the moment that it gets its first finalizer.
func TestParentDeletedInSpiteOfItsFinalizer(t *testing.T) {
	w := run(t, "", files{"t/ondelete/a.jsonnet": marker("deleted")})
	w.Render("p", cm("a", "1"), cm("slow", "1", "wave=1"))
	w.AwaitReason("p", "Applied")
	w.Patch(configMap, "slow", `metadata: {finalizers: [example.com/hold]}`)
	testenv.Must(t, w.Erase("/registry/test.example.com/widgets/"+w.NS+"/p"))
	w.AwaitGone(widget, "p")
	w.Render("p", cm("b", "1"))
	w.Patch(configMap, "slow", `metadata: {finalizers: null}`)
	w.AwaitReason("p", "Applied")
	expect(t, "the old children", w.Get(configMap, "a") != nil || w.Get(configMap, "slow") != nil, false)
	expect(t, "ondelete runs", countNamed(w, configMap, "deleted-"), 1)
}

func TestMarksWipedFromASuspendedParentComeBack(t *testing.T) {
	w := run(t, "", nil)
	w.Render("p", cm("a", "1"))
	listed := w.AwaitReason("p", "Applied").GetAnnotations()[inventoryKey]
	w.Patch(widget, "p", `metadata: {finalizers: null, annotations: {jsonnet-controller.io/suspend: "true", `+inventoryKey+`: null}}`)
	w.AwaitField(widget, "p", "metadata finalizers", "["+finalizer+"]")
	expect(t, "inventory", inventoryOf(w, "p"), listed)
}

func TestLostInventoryHoldsADeletionWhileTheTemplateIsPending(t *testing.T) {
	w := run(t, "", files{"t/manifest.jsonnet": `local c = import 'controller.libsonnet'; if 'wait' in c.spec then c.pending('for now') else c.spec.children`})
	w.Render("p", cm("a", "1"))
	w.AwaitReason("p", "Applied")
	w.Stop()
	w.Patch(widget, "p", `{spec: {wait: true}, metadata: {annotations: {`+inventoryKey+`: null}}}`)
	w.Delete(widget, "p")
	w.Run().AwaitReason("p", "RenderFailed", "no inventory", "for now")
	w.Patch(widget, "p", `spec: {wait: null}`)
	w.AwaitGone(widget, "p")
	expect(t, "the child", w.Get(configMap, "a"), nil)
}

func TestHugeForgedInventoryIsWorkedOffInSmallPasses(t *testing.T) {
	w := run(t, `"concurrency": 1`, nil)
	w.Render("p", cm("a", "1"))
	parent := w.AwaitReason("p", "Applied")
	var kinds []string
	for i := range 1200 {
		kinds = append(kinds, fmt.Sprintf(`"Kind%d.example.com":{"x":["y"]}`, i))
	}
	w.Proxy.Take(nil)
	w.Patch(widget, "p", fmt.Sprintf(`metadata: {annotations: {%s: '{"v":1,"uid":%q,"children":{%s}}'}}`, inventoryKey, parent.GetUID(), strings.Join(kinds, ",")))
	w.AwaitField(widget, "p", "metadata annotations "+inventoryKey, parent.GetAnnotations()[inventoryKey])
	if requests := w.Proxy.Take(nil); len(requests) > 40 {
		t.Fatalf("it took %d requests", len(requests))
	}
}

func TestKindThatCannotBeReadHoldsNothing(t *testing.T) {
	w := run(t, "", nil)
	w.Render("p", cm("a", "1"), `{apiVersion: v1, kind: Binding, metadata: {name: b}, target: {name: node}}`)
	w.AwaitReason("p", "ApplyFailed", "Binding $NS/b")
	w.Delete(widget, "p")
	w.AwaitGone(widget, "p")
	expect(t, "the child", w.Get(configMap, "a"), nil)
}

func TestAdoptionKeepsAnotherControllersReference(t *testing.T) {
	w := run(t, "", nil)
	w.Create(configMap, "a", `metadata: {ownerReferences: [{apiVersion: v1, kind: Secret, name: theirs, uid: other, controller: true}]}`)
	w.Render("p", cm("a", "1", "adopt=true"))
	parent := w.AwaitReason("p", "Applied")
	child := w.Get(configMap, "a")
	expect(t, "references", len(child.GetOwnerReferences()), 2)
	expect(t, "its controller", metav1.GetControllerOf(child).Name, "theirs")

	// A holder that went without cleaning up holds nothing.
	w.Stop()
	w.Patch(widget, "p", `metadata: {finalizers: null}`)
	w.Delete(widget, "p")
	w.Render("q", cm("a", "2", "adopt=true"))
	w.Run().AwaitReason("q", "Applied")
	references := field(w.Get(configMap, "a"), "metadata ownerReferences")
	expect(t, "references to the old parent and the other controller", fmt.Sprint(strings.Contains(references, string(parent.GetUID())), strings.Contains(references, "theirs")), "false true")
}
