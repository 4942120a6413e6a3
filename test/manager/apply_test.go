package manager_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/jsonnet-controller/jsonnet-controller/internal/plan"
	"github.com/jsonnet-controller/jsonnet-controller/internal/testenv"
)

func TestChildrenAreCreatedChangedPrunedAndDeleted(t *testing.T) {
	w := run(t, "", nil)
	other := env.Namespace(t)
	role := `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NS, namespace: dropped}}`
	const roleKind = "rbac.authorization.k8s.io/v1/ClusterRole"
	w.Create(widget, "p", `{metadata: {finalizers: [example.com/other], annotations: {note: mine}}, spec: {}}`)
	w.Render("p", cm("a", "1"), cm("b", "1"), cm(other+"/far", "1"), role)
	parent := w.AwaitReason("p", "Applied")
	a := w.Get(configMap, "a")
	expect(t, "owner of a child nearby", a.GetOwnerReferences()[0].UID, parent.GetUID())
	expect(t, "references from afar", len(w.Get(configMap, other+"/far").GetOwnerReferences())+len(w.Get(roleKind, "/$NS").GetOwnerReferences()), 0)
	expect(t, "has the finalizer", slices.Contains(parent.GetFinalizers(), finalizer), true)

	w.Render("p", cm("a", "2"), cm(other+"/far", "1"), role)
	w.AwaitReason("p", "Applied")
	expect(t, "value", field(w.Get(configMap, "a"), "data v"), "2")
	expect(t, "UID", w.Get(configMap, "a").GetUID(), a.GetUID())
	expect(t, "the dropped child", w.Get(configMap, "b"), nil)
	w.AwaitEvent("Pruned", "ConfigMap $NS/b")

	w.Delete(widget, "p")
	w.AwaitField(widget, "p", "metadata finalizers", "[example.com/other]")
	expect(t, "another's annotation", w.Get(widget, "p").GetAnnotations()["note"], "mine")
	for kind, name := range map[string]string{configMap: other + "/far", roleKind: "/$NS"} {
		expect(t, name, w.Get(kind, name), nil)
	}
	expect(t, "children left", len(w.List(configMap)), 0)
}

func TestDriftIsRepairedAndOthersFieldsStay(t *testing.T) {
	w := run(t, "", nil)
	w.Render("p", cm("a", "1"), deploymentOf("d", "app:1"),
		`{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: closed}, spec: {podSelector: {}, policyTypes: [Ingress], ingress: []}}`,
		`{apiVersion: test.example.com/v1, kind: ClusterWidget, metadata: {name: $NS}, spec: {size: 1}}`)
	w.AwaitReason("p", "Progressing")

	w.Patch(deployment, "d", `spec: {replicas: 7}`)
	w.Patch(configMap, "a", `data: {v: edited, extra: kept}`)
	w.AwaitField(configMap, "a", "data", "map[extra:kept v:1]")
	w.AwaitEvent("DriftRepaired", "ConfigMap $NS/a")
	w.Patch(configMap, "a", `data: {v: null}`)
	w.AwaitField(configMap, "a", "data v", "1")
	w.Patch(configMap, "a", `metadata: {labels: null}`)
	w.AwaitField(configMap, "a", "metadata labels", field(w.Get(deployment, "d"), "metadata labels"))
	w.Patch(configMap, "a", `metadata: {ownerReferences: null}`)
	w.AwaitField(configMap, "a", "metadata ownerReferences", field(w.Get(deployment, "d"), "metadata ownerReferences"))
	w.Delete(configMap, "a")
	w.AwaitField(configMap, "a", "data", "map[v:1]")

	w.Patch("networking.k8s.io/v1/NetworkPolicy", "closed", `spec: {ingress: [{}]}`)
	w.AwaitField("networking.k8s.io/v1/NetworkPolicy", "closed", "spec ingress", "")
	w.Patch("test.example.com/v1/ClusterWidget", "/$NS", `spec: {size: null}`)
	w.AwaitField("test.example.com/v1/ClusterWidget", "/$NS", "spec size", "1")
	w.Patch("test.example.com/v1/ClusterWidget", "/$NS", `spec: {size: 5}`)
	w.AwaitField("test.example.com/v1/ClusterWidget", "/$NS", "spec size", "1")

	w.Stop()
	w.Kubectl(t, "", "-n", w.NS, "set", "image", "deployment/d", "c=evil")
	w.Run()
	testenv.Eventually(t, func() error {
		if containers := field(w.Get(deployment, "d"), "spec template spec containers"); !strings.Contains(containers, "image:app:1") {
			return fmt.Errorf("containers are %s", containers)
		}
		return nil
	})
	expect(t, "replicas, which the template does not set", field(w.Get(deployment, "d"), "spec replicas"), "7")
}

func TestHalfAppliedChildIsRemovedWhenDropped(t *testing.T) {
	w := run(t, "", nil)
	w.Render("p", cm("old", "1"))
	w.AwaitReason("p", "Applied")
	w.Render("p", cm("half", "1"), invalid)
	w.AwaitReason("p", "ApplyFailed", "Service $NS/invalid")
	w.AwaitEvent("ApplyFailed", "Service $NS/invalid")
	expect(t, "ConfigMaps after a failed apply", len(w.List(configMap)), 2)

	w.Render("p", cm("new", "1"))
	w.AwaitReason("p", "Applied")
	expect(t, "the half-applied child", w.Get(configMap, "half"), nil)
	expect(t, "ConfigMaps", len(w.List(configMap)), 1)
}

func TestChildKeepsItsUIDAcrossAPIVersions(t *testing.T) {
	w := run(t, "", nil)
	autoscaler := func(version string, most int) string {
		return fmt.Sprintf(`{apiVersion: autoscaling/%s, kind: HorizontalPodAutoscaler, metadata: {name: h},
			spec: {maxReplicas: %d, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: d}}}`, version, most)
	}
	const kind = "autoscaling/v2/HorizontalPodAutoscaler"
	w.Render("p", autoscaler("v1", 3))
	w.AwaitReason("p", "Applied")
	uid := w.Get(kind, "h").GetUID()
	w.Render("p", autoscaler("v2", 4))
	w.AwaitReason("p", "Applied")
	expect(t, "UID", w.Get(kind, "h").GetUID(), uid)
	expect(t, "maxReplicas", field(w.Get(kind, "h"), "spec maxReplicas"), "4")
}

func TestKindsOutsideChildrenAreRefused(t *testing.T) {
	w := run(t, `"children": ["cm"]`, nil)
	w.Render("p", cm("a", "1"))
	w.AwaitReason("p", "Applied")
	w.Render("p", secretOf("s", "data: {}"))
	w.AwaitReason("p", "RenderFailed", `add "v1/Secret"`, "t/manifest.jsonnet", "output[0]")
	expect(t, "the refused child", w.Get(secret, "s"), nil)
	expect(t, "the old child", len(w.List(configMap)), 1)
}

func TestLongNamesAndEqualNamesInTwoNamespaces(t *testing.T) {
	t.Parallel()
	other, name := env.Namespace(t), strings.Repeat("n", 253)
	w := env.World(t, "", files{"watches.json": `[{"resource": "Widget", "directory": "t", "status": true, "namespaces": ["$NS", "` + other + `"]}]`}).Run()
	w.Render(name, cm("a", "here"), cm("b", "here"))
	w.Render(other+"/"+name, cm("a", "there"))
	w.AwaitReason(name, "Applied")
	w.AwaitReason(other+"/"+name, "Applied")
	there := w.Get(configMap, other+"/a")
	w.Render(name, cm("a", "here"))
	w.AwaitEvent("Pruned", "ConfigMap $NS/b")
	w.Delete(widget, name)
	w.AwaitGone(widget, name)
	expect(t, "children left", len(w.List(configMap)), 0)
	unchanged(w, there)
}

func TestParentWithoutChildrenHasNoMarks(t *testing.T) {
	w := run(t, "", nil)
	w.Render("p", cm("a", "1"))
	w.AwaitReason("p", "Applied")
	w.Render("p")
	parent := w.AwaitReason("p", "Applied")
	expect(t, "marks", len(parent.GetFinalizers())+len(parent.GetAnnotations()), 0)
}

func TestTooManyNamesAreRefusedBeforeAnyIsApplied(t *testing.T) {
	w := run(t, "", files{"t/manifest.jsonnet": `[{apiVersion: 'v1', kind: 'ConfigMap', metadata: {name: std.repeat('x', 200) + i}} for i in std.range(1, 1400)]`})
	w.Render("p")
	w.AwaitReason("p", "ApplyFailed", "1400 children do not fit")
	expect(t, "children", len(w.List(configMap)), 0)
}

// The manager leans on this, and Kubernetes does not document it.
func TestApplyWithAMissingVersionOnlyCreates(t *testing.T) {
	t.Parallel()
	w := env.World(t, "", nil)
	for _, kind := range []string{"apiVersion: v1, kind: ConfigMap", "apiVersion: test.example.com/v1, kind: Widget"} {
		apply := func() error {
			u := &unstructured.Unstructured{Object: w.Parse(fmt.Sprintf(`{%s, metadata: {name: a, namespace: $NS, resourceVersion: %q}}`, kind, plan.MissingVersion))}
			return w.Client.Apply(t.Context(), client.ApplyConfigurationFromUnstructured(u), client.FieldOwner("test"), client.ForceOwnership)
		}
		testenv.Must(t, apply())
		expect(t, "the second apply is a conflict", apierrors.IsConflict(apply()), true)
	}
}

func TestUndeclaredFieldIsRefused(t *testing.T) {
	w := run(t, "", nil)
	for name, child := range map[string]string{
		"body":     `{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, typo: {}}`,
		"metadata": `{apiVersion: test.example.com/v1, kind: ClusterWidget, metadata: {name: $NS, typo: {}}}`,
	} {
		w.Render(name, child)
		w.AwaitReason(name, "ApplyFailed", "typo")
	}
}
