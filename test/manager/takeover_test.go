package manager_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
	"github.com/jsonnet-controller/jsonnet-controller/internal/testenv"
)

// shellManifest writes objects as the shell-script controller kept them.
func shellManifest(w *testenv.World, objects ...string) (stream string) {
	for _, text := range objects {
		data, _ := json.MarshalIndent(w.Parse(text), "", "   ")
		stream += "---\n" + string(data) + "\n"
	}
	return stream + "...\n"
}

func shellParent(w *testenv.World, name, manifest string, children ...string) {
	w.Create(widget, name, fmt.Sprintf(`{metadata: {finalizers: [jsonnet-controller], annotations: {jsonnetManifest: %q}}, spec: {children: [%s]}}`, manifest, strings.Join(children, ",")))
}

func TestTakeover(t *testing.T) {
	t.Parallel()
	w := env.World(t, "", files{
		"t/manifest.jsonnet":   `local text = std.extVar('spec'); assert text == std.parseJson(text); std.parseJson(std.extVar('spec')).children`,
		"t/oncreate/a.jsonnet": marker("created"), "t/onchange/a.jsonnet": marker("changed"), "t/ondelete/a.jsonnet": marker("deleted"),
	})
	const twoKeys = `{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {v: "1", dropped: "1"}}`
	rendered := []string{twoKeys, secretOf("s", "stringData: {k: v, dropped: v}"), deploymentOf("d", "app:1"), jobOf("j", "m:1")}
	manifest := shellManifest(w, append(rendered, cm("unrendered", "1"))...)
	w.Kubectl(t, manifest+shellManifest(w, cm("leaving", "1"), cm("victim", "theirs")), "-n", w.NS, "apply", "-f", "-")
	shellParent(w, "p", manifest, rendered...)
	shellParent(w, "deleted", shellManifest(w, cm("leaving", "1")), cm("leaving", "1"))
	w.Delete(widget, "deleted")
	shellParent(w, "forger", shellManifest(w, cm("victim", "guess")), cm("victim", "guess"))
	victim, unrendered := w.Get(configMap, "victim"), w.Get(configMap, "unrendered")
	before := []*unstructured.Unstructured{w.Get(configMap, "a"), w.Get(secret, "s"), w.Get(deployment, "d"), w.Get(job, "j")}

	parent := w.Run().AwaitReason("p", "Progressing")
	expect(t, "finalizers", field(parent, "metadata finalizers"), "["+finalizer+"]")
	expect(t, "the old annotation", parent.GetAnnotations()[object.ShellManifest], "")
	for _, was := range before {
		now := w.Get(was.GetAPIVersion()+"/"+was.GetKind(), was.GetName())
		expect(t, "UID", now.GetUID(), was.GetUID())
		expect(t, "kubectl's annotation", now.GetAnnotations()[object.LastApplied], "")
		expect(t, "spec", field(now, "spec"), field(was, "spec"))
	}
	w.AwaitEvent("NotTakenOver", "ConfigMap $NS/unrendered")
	w.AwaitReason("forger", "Conflict")
	w.AwaitGone(widget, "deleted")
	expect(t, "the deleted parent's child", w.Get(configMap, "leaving"), nil)
	expect(t, "handlers", fmt.Sprint(countNamed(w, configMap, "created-"), countNamed(w, configMap, "changed-"), countNamed(w, configMap, "deleted-")), "0 0 1")

	w.Render("p", cm("a", "1"), secretOf("s", "stringData: {k: v}"))
	w.AwaitReason("p", "Applied")
	expect(t, "data", field(w.Get(configMap, "a"), "data"), "map[v:1]")
	expect(t, "the Secret's data", field(w.Get(secret, "s"), "data"), "map[k:dg==]")
	unchanged(w, victim)
	unchanged(w, unrendered)
}

func TestTakeoverWaitsForAPendingTemplate(t *testing.T) {
	t.Parallel()
	w := env.World(t, "", files{"t/manifest.jsonnet": `local c = import 'controller.libsonnet'; if 'go' in c.spec then c.spec.children else c.pending('later')`})
	manifest := shellManifest(w, cm("a", "1"))
	w.Kubectl(t, manifest, "-n", w.NS, "apply", "-f", "-")
	child := w.Get(configMap, "a")
	shellParent(w, "p", manifest, cm("a", "1"))
	expect(t, "the old annotation", w.Run().AwaitReason("p", "Pending").GetAnnotations()[object.ShellManifest], manifest)
	w.Patch(widget, "p", `spec: {go: true}`)
	expect(t, "the old annotation", w.AwaitReason("p", "Applied").GetAnnotations()[object.ShellManifest], "")
	expect(t, "UID", w.Get(configMap, "a").GetUID(), child.GetUID())

	shellParent(w, "garbled", "--- {")
	w.Patch(widget, "garbled", `spec: {go: true}`)
	w.AwaitEvent("NotTakenOver", "could not be read")
}
