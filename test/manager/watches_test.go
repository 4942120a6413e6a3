package manager_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/jsonnet-controller/jsonnet-controller/internal/testenv"
)

func TestWrongWatchesStopStartUp(t *testing.T) {
	t.Parallel()
	for text, wants := range map[string][]string{
		"[{\"resource\": \"a\",\n\"directry\": \"t\"},\n{\"resource\": 5, \"directory\": \"none\"}]": {`watches.json:2: unknown key "directry"; did you mean "directory"?`, `watches.json:3: "resource" must be a string`, `"none" is not a directory`},
		`[{"resource": "events", "directory": "t"}]`:                                                 {"ambiguous", "events.events.k8s.io, v1/Event"},
		`[{"resource": "cm", "directory": "t"}, {"resource": "v1/ConfigMap", "directory": "t"}]`:     {`its own "name"`},
	} {
		w := env.World(t, "", files{"watches.json": text}).Launch()
		expect(t, "exit code", w.Manager.Wait(), 1)
		for _, want := range wants {
			expect(t, want+" is reported", strings.Contains(w.Manager.Stderr(), want), true)
		}
	}
}

func TestEverySpellingAndScope(t *testing.T) {
	t.Parallel()
	var watches []string
	spellings := []string{"deployments", "Deployment", "DEPLOY", "deployments.apps", "deployments.v1.apps", "apps/v1/Deployment", "ClusterWidget", "v1/Namespace"}
	for i, spelling := range spellings {
		watches = append(watches, fmt.Sprintf(`{"resource": %q, "directory": "t", "name": "w%d", "selector": "test=$NS"}`, spelling, i))
	}
	w := env.World(t, "", files{"watches.json": "[" + strings.Join(watches, ",") + "]", "t/manifest.jsonnet": "null",
		"t/oncreate/a.jsonnet": `{apiVersion: 'v1', kind: 'ConfigMap', metadata: {generateName: 'seen-',
			namespace: if std.extVar('object').kind == 'ClusterWidget' then std.extVar('name') + std.extVar('namespace')}}`}).Run()
	const labelled = `metadata: {labels: {test: $NS}}`
	w.Create(deployment, "d", deploymentOf("d", "app:1"))
	w.Patch(deployment, "d", labelled)
	w.Create("test.example.com/v1/ClusterWidget", "/$NS", labelled)
	w.Patch("v1/Namespace", "/$NS", labelled)
	awaitNamed(w, "seen-", len(spellings))
}

func TestMissingOrForbiddenResourceHeals(t *testing.T) {
	t.Parallel()
	w := env.World(t, "", files{"watches.json": `[
		{"resource": "widgets", "directory": "t", "namespaces": ["$NS"], "status": true},
		{"resource": "lates.$NS.example.com", "directory": "t", "status": true}]`})
	grant := func(kind, name, rules string) {
		const rbac = "rbac.authorization.k8s.io/v1/"
		w.Create(rbac+kind, name, "rules: ["+rules+"]")
		w.Create(rbac+kind+"Binding", name, fmt.Sprintf(`{roleRef: {kind: %s, name: %s}, subjects: [{kind: ServiceAccount, name: manager, namespace: $NS}]}`, kind, filepath.Base(name)))
	}
	grant("Role", "parents", `{apiGroups: [test.example.com], resources: ["*"], verbs: ["*"]}, {apiGroups: [""], resources: [events], verbs: ["*"]}`)
	w.Run("--kubeconfig", env.ServiceAccount(t, w.NS, "manager")).Manager.WaitFor("is not served")
	w.Render("p", cm("a", "1"))
	w.AwaitReason("p", "ApplyFailed", `resources: ["configmaps"], verbs: ["list"]} to a Role in $NS`)
	expect(t, "the inventory of a child that cannot be read", inventoryOf(w, "p"), "")
	grant("Role", "children", `{apiGroups: [""], resources: [configmaps], verbs: ["*"]}`)
	w.AwaitReason("p", "Applied")

	testenv.Must(t, env.InstallCRDs(testenv.CRD(w.NS+".example.com", "Late", "Namespaced", true)))
	w.Manager.WaitFor("pass --namespace")
	grant("ClusterRole", "/$NS", `{apiGroups: [$NS.example.com, ""], resources: [lates, lates/status, configmaps], verbs: ["*"]}`)
	w.Create(w.NS+".example.com/v1/Late", "p", `spec: {children: [`+cm("late", "1")+`]}`)
	w.AwaitReasonOf(w.NS+".example.com/v1/Late", "p", "Applied")
}

func TestParentThatStopsMatchingIsReleased(t *testing.T) {
	w := run(t, `"selector": "managed"`, nil)
	for _, name := range []string{"up", "down"} {
		w.Create(widget, name, `{metadata: {labels: {managed: "yes"}}, spec: {children: [`+cm(name, "1")+`]}}`)
		w.AwaitReason(name, "Applied")
	}
	w.Create(widget, "never", `spec: {children: [`+cm("never", "1")+`]}`)
	released := func(name string) {
		t.Helper()
		w.AwaitField(widget, name, "metadata finalizers", "")
		expect(t, "inventory", inventoryOf(w, name), "")
		expect(t, "references", len(w.Await(configMap, name).GetOwnerReferences()), 0)
	}
	w.Patch(widget, "up", `metadata: {labels: null}`)
	released("up")
	w.Stop()
	w.Patch(widget, "down", `metadata: {labels: null}`)
	w.Run()
	released("down")

	uid := w.Get(configMap, "up").GetUID()
	w.Patch(widget, "up", `metadata: {labels: {managed: again}}`)
	w.AwaitField(widget, "up", "metadata finalizers", "["+finalizer+"]")
	w.AwaitIdle(1)
	expect(t, "UID", w.Get(configMap, "up").GetUID(), uid)
	expect(t, "references", len(w.Get(configMap, "up").GetOwnerReferences()), 1)
	expect(t, "the child of a parent that never matched", w.Get(configMap, "never"), nil)
}

func TestCRDFileIsInstalledOnce(t *testing.T) {
	w := run(t, "", files{"watches.json": `[{"resource": "Gadget.$NS.example.com", "directory": "t"}]`,
		"t/crd.yaml": `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: gadgets.$NS.example.com},
			spec: {group: $NS.example.com, scope: Namespaced, names: {kind: Gadget, plural: gadgets}, versions: [{name: v1, served: true, storage: true,
				subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`})
	kind := w.NS + ".example.com/v1/Gadget"
	w.Create(kind, "p", `spec: {}`)
	w.AwaitReasonOf(kind, "p", "Applied")
	w.Stop()
	w.Proxy.Take(nil)
	w.Run().AwaitIdle(1)
	noWrites(w, "after a restart")
}

func TestWatchOutlivesItsCRD(t *testing.T) {
	w, kind := runGadget(t, nil)
	old := w.Get(crdKind, "/gadgets.$NS.example.com")
	w.Delete(crdKind, "/"+old.GetName())
	w.AwaitGone(configMap, "a")
	testenv.Eventually(t, func() error {
		if now := w.Get(crdKind, "/"+old.GetName()); now == nil || now.GetUID() == old.GetUID() {
			return errWaiting
		}
		return w.Client.Create(t.Context(), &unstructured.Unstructured{Object: w.Parse(`{apiVersion: $NS.example.com/v1, kind: Gadget, metadata: {name: q, namespace: $NS}}`)})
	})
	w.AwaitReasonOf(kind, "q", "Applied")
}

func TestWatchesThatCanNeverRunSayWhy(t *testing.T) {
	t.Parallel()
	w := env.World(t, "", files{"watches.json": `[{"resource": "bindings", "directory": "t"},
		{"resource": "secrets", "directory": "t", "namespaces": ["default"]},
		{"resource": "widgets", "directory": "t", "namespaces": ["default", "$NS"], "status": true}]`, "t/onCreate/a.jsonnet": "null"})
	w.Run("--namespace", w.NS).Render("p")
	w.AwaitReason("p", "Applied")
	for _, text := range []string{"cannot be listed and watched", "(default) is among those of --namespace", "t/onCreate is ignored"} {
		w.Manager.WaitFor(text)
	}
}
