package manager_test

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/jsonnet-controller/jsonnet-controller/internal/testenv"
)

func TestStatusFieldsAndOtherWriters(t *testing.T) {
	w := run(t, "", files{"t/status.jsonnet": `local c = import 'controller.libsonnet';
		std.get(c.spec, 'status', {}) + {value: c.child('ConfigMap', 'a').data.v}`})
	w.Create(widget, "p", `spec: {status: {gone: 1, nested: {a: 1, b: 2}}, children: [`+cm("a", "1")+`]}`)
	w.AwaitReason("p", "Applied")
	testenv.Eventually(t, func() error {
		parent := w.Get(widget, "p")
		status := parent.Object["status"].(map[string]any)
		status["theirs"], status["conditions"] = "kept", append(status["conditions"].([]any), map[string]any{"type": "Theirs", "status": "True"})
		return w.Client.Status().Update(t.Context(), parent)
	})
	w.Stop()
	w.Patch(widget, "p", `spec: {status: {gone: null, nested: {b: null}}, children: [`+cm("a", "2")+`]}`)
	parent := w.Run().AwaitReason("p", "Applied")
	expect(t, "their condition", field(testenv.Condition(parent, "Theirs"), "status"), "True")
	unstructured.RemoveNestedField(parent.Object, "status", "conditions")
	expect(t, "status", field(parent, "status"), "map[nested:map[a:1] observedGeneration:2 theirs:kept value:2]")
}

func TestReadyIsNeverLeftOver(t *testing.T) {
	w := run(t, "", nil)
	w.Render("p", cm("a", "1"))
	parents := &unstructured.UnstructuredList{}
	parents.SetAPIVersion("test.example.com/v1")
	parents.SetKind("WidgetList")
	stream, err := w.Client.Watch(t.Context(), parents, client.InNamespace(w.NS))
	testenv.Must(t, err)
	defer stream.Stop()
	readyAt := map[string]bool{}
	for _, step := range []struct {
		child, reason string
		kstatus       kstatus.Status
	}{
		{cm("a", "1"), "Applied", kstatus.CurrentStatus},
		{deploymentOf("d", "app:1"), "Progressing", kstatus.InProgressStatus},
		{cm("a", "2"), "Applied", kstatus.CurrentStatus},
		{`"nonsense"`, "RenderFailed", kstatus.FailedStatus},
		{cm("a", "3"), "Applied", kstatus.CurrentStatus},
		{invalid, "ApplyFailed", kstatus.FailedStatus},
	} {
		w.Render("p", step.child)
		parent := w.AwaitReason("p", step.reason)
		readyAt[field(parent, "metadata generation")] = step.reason == "Applied"
		result, err := kstatus.Compute(parent)
		testenv.Must(t, err)
		expect(t, "kstatus", result.Status, step.kstatus)
	}
	// No version that the server ever stored may claim a generation that was not ready.
	for event := range stream.ResultChan() {
		parent := event.Object.(*unstructured.Unstructured)
		ready, observed := testenv.Condition(parent, "Ready"), field(parent, "status observedGeneration")
		expect(t, "the condition's generation", field(ready, "observedGeneration"), observed)
		expect(t, "Ready at generation "+observed, field(ready, "status") == "True" && !readyAt[observed], false)
		if field(ready, "reason") == "ApplyFailed" {
			break
		}
	}
}

func TestHugeTemplateErrorIsCutAndStaysOnItsParent(t *testing.T) {
	w := run(t, "", files{"t/manifest.jsonnet": "local spec = std.extVar('spec');\nif 'fail' in spec then error std.repeat('é', 50000) else spec.children"})
	w.Render("bad", cm("a", "1"))
	w.AwaitReason("bad", "Applied")
	w.Patch(widget, "bad", `spec: {fail: true}`)
	message := field(testenv.Condition(w.AwaitReason("bad", "RenderFailed", "t/manifest.jsonnet:2: éé"), "Ready"), "message")
	expect(t, "fits", len(message) <= 1024, true)
	w.AwaitEvent("RenderFailed", "t/manifest.jsonnet:2")
	w.Render("good", cm("b", "1"))
	w.AwaitReason("good", "Applied")
	expect(t, "ConfigMaps", len(w.List(configMap)), 2)
	w.Delete(widget, "bad")
	w.AwaitGone(widget, "bad")
	expect(t, "the child", w.Get(configMap, "a"), nil)
}

func TestCRDWithoutStatusSubresource(t *testing.T) {
	t.Parallel()
	w := env.World(t, "", files{"watches.json": `[{"resource": "bares.$NS.example.com", "directory": "t", "status": true}]`})
	crd := testenv.CRD(w.NS+".example.com", "Bare", "Namespaced", false)
	testenv.Must(t, env.InstallCRDs(crd))
	kind := crd.Spec.Group + "/v1/Bare"
	w.Run().Create(kind, "p", `spec: {children: [`+cm("a", "1")+`]}`)
	w.Await(configMap, "a")
	w.Manager.WaitFor("no status subresource")
	w.AwaitIdle(1)
	expect(t, "status", field(w.Get(kind, "p"), "status"), "")

	w.Kubectl(t, "", "patch", "crd", crd.Name, "--type=json", "-p", `[{"op":"add","path":"/spec/versions/0/subresources","value":{"status":{}}}]`)
	w.AwaitReasonOf(kind, "p", "Applied")
}

func TestDroppedStatusFieldIsReportedOnce(t *testing.T) {
	w := run(t, "", files{
		"watches.json":     `[{"resource": "typeds.$NS.example.com", "directory": "t"}]`,
		"t/crd.jsonnet":    `local c = import 'controller.libsonnet'; c.crd('Typed', '$NS.example.com', status={known: c.schema.string()})`,
		"t/status.jsonnet": `{known: std.get(std.extVar('spec'), 'known', 'yes'), unknown: 'dropped'}`,
	})
	kind := w.NS + ".example.com/v1/Typed"
	for _, name := range []string{"p", "q"} {
		w.Create(kind, name, `spec: {children: [`+cm(name, "1")+`]}`)
		expect(t, "known", field(w.AwaitReasonOf(kind, name, "Applied"), "status known"), "yes")
	}
	w.AwaitEvent("StatusFieldDropped", "status.unknown")
	w.AwaitIdle(2)
	expect(t, "reports", strings.Count(w.Manager.Stderr(), "status.unknown"), 1)
	w.Stop()
	w.Proxy.Take(nil)
	w.Run().AwaitIdle(2)
	noWrites(w, "after a restart")

	w.Patch(kind, "p", `spec: {known: 5}`)
	w.AwaitReasonOf(kind, "p", "RenderFailed", "t/status.jsonnet", "known")
}

func TestStatusIsLeftAloneByDefault(t *testing.T) {
	w := run(t, "", files{"watches.json": `[{"resource": "widget", "directory": "t", "namespaces": ["$NS"]}]`})
	w.Render("p", cm("a", "1"), invalid)
	w.AwaitEvent("ApplyFailed", "Service $NS/invalid")
	expect(t, "status", field(w.Get(widget, "p"), "status"), "")
}

func TestSuspend(t *testing.T) {
	w := run(t, "", files{"t/ondelete/a.jsonnet": marker("deleted")})
	suspend := func(value string) {
		w.Patch(widget, "p", fmt.Sprintf(`metadata: {annotations: {%ssuspend: %s}}`, prefix, value))
	}
	w.Render("p", cm("a", "1"), cm("b", "1"))
	w.AwaitReason("p", "Applied")
	suspend(`"true"`)
	w.Render("p", cm("a", "2"))
	w.Patch(configMap, "a", `data: {v: drift}`)
	w.AwaitReason("p", "Suspended")
	w.AwaitIdle(1)
	expect(t, "value", field(w.Get(configMap, "a"), "data v"), "drift")
	expect(t, "ConfigMaps", len(w.List(configMap)), 2)
	suspend("null")
	w.AwaitReason("p", "Applied")
	expect(t, "value", field(w.Get(configMap, "a"), "data v"), "2")

	suspend(`"true"`)
	w.Delete(widget, "p")
	w.AwaitGone(widget, "p")
	expect(t, "references of the one child left", len(w.AwaitCount(configMap, 1)[0].GetOwnerReferences()), 0)
}
