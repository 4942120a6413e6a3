package plan_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/jsonnet-controller/jsonnet-controller/internal/engine"
	"github.com/jsonnet-controller/jsonnet-controller/internal/inventory"
	"github.com/jsonnet-controller/jsonnet-controller/internal/kinds"
	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
	"github.com/jsonnet-controller/jsonnet-controller/internal/plan"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // The command line is parsed later, and can still override it.
	_ = flag.Set("rapid.checks", "1000")
	os.Exit(m.Run())
}

var (
	parent = object.Ref{Group: "example.com", Kind: "App", Namespace: "home", Name: "p"}
	owner  = object.OwnerOf("w", &object.Live{TypeMeta: metav1.TypeMeta{APIVersion: "example.com/v1", Kind: "App"}, ObjectMeta: metav1.ObjectMeta{Namespace: "home", Name: "p", UID: "parent-uid"}})
	served = kinds.NewSet([]kinds.Resource{{Version: "v1", Kind: "ConfigMap", Namespaced: true}, {Version: "v1", Kind: "Secret", Namespaced: true},
		{Version: "v1", Kind: "PersistentVolumeClaim", Namespaced: true}, {Version: "v1", Kind: "Namespace"}})
)

func children(from object.Ref, documents ...string) (plan.Manifest, error) {
	var output engine.Result
	for i, text := range documents {
		data, err := yaml.YAMLToJSON([]byte("{apiVersion: v1, " + text + "}"))
		if err != nil {
			panic(err)
		}
		output.Objects = append(output.Objects, engine.Output{Path: fmt.Sprintf("output[%d]", i), JSON: data})
	}
	return plan.Scope{Parent: from, Kind: served.Kind}.Children("m.jsonnet", output)
}

// Clusters hold these hashes, so changing them would orphan every child or apply every one again.
func TestStoredHashes(t *testing.T) {
	m, err := children(parent, "kind: ConfigMap, metadata: {name: a}, data: {k: v}")
	if err != nil {
		t.Fatal(err)
	}
	if got := fmt.Sprint(owner.Label, " ", m.Children[0].Digest, " ", m.Digest()); got != "cbae7cd49b3e4c55a81f975387ec0d96 a1f47345a9c2a7ef7d729422145b1123 39d1f2373d3503a12e81562b42a3a62c" {
		t.Fatal(got)
	}
}

func TestFaultsNameTheirPlaceAndFix(t *testing.T) {
	const named = "kind: ConfigMap, metadata: {name: a"
	for want, documents := range map[string][]string{
		"output[1] (ConfigMap a) is also rendered at output[0]": {named + "}", named + ", namespace: home}"},
		"has no metadata.name":           {"kind: ConfigMap"},
		"only handlers may":              {"kind: ConfigMap, metadata: {generateName: a-}"},
		"metadata.name that is not a":    {"kind: ConfigMap, metadata: {name: 5}"},
		`leave out "/"`:                  {named + "/b}"},
		`labels["n"] that is not a`:      {named + ", labels: {'n': 1}}"},
		"its options are annotations":    {named + ", labels: {jsonnet-controller.io/owner: x}}"},
		"write a whole number":           {named + ", annotations: {jsonnet-controller.io/wave: first}}"},
		`write "true" or "false"`:        {named + ", annotations: {jsonnet-controller.io/prune: 'no'}}"},
		`write "never" or "recreate"`:    {named + ", annotations: {jsonnet-controller.io/update: always}}"},
		"only works on a Secret":         {named + ", annotations: {jsonnet-controller.io/generate: a}}"},
		"jsonnet-controller.io/wait-for": {named + ", annotations: {jsonnet-controller.io/wait-for: ''}}"},
		"both sets and generates":        {"kind: Secret, metadata: {name: a, annotations: {jsonnet-controller.io/generate: k}}, stringData: {k: v}"},
	} {
		if _, err := children(parent, documents...); err == nil || !strings.Contains(err.Error(), want) || !strings.HasPrefix(err.Error(), "m.jsonnet: output[") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestNamespacesAreSettled(t *testing.T) {
	documents := []string{"kind: ConfigMap, metadata: {name: a}", "kind: Namespace, metadata: {name: b, namespace: dropped}"}
	for from, want := range map[object.Ref]string{
		parent:                           "[Namespace b ConfigMap home/a]",
		{Kind: "Namespace", Name: "own"}: "[Namespace b ConfigMap own/a]",
		{Kind: "Node", Name: "n"}:        "needs a metadata.namespace",
	} {
		m, err := children(from, documents...)
		if _, refs := m.Dropped(inventory.New("")); !strings.Contains(fmt.Sprint(refs, err), want) {
			t.Errorf("%v: got %v, %v, want %s", from, refs, err, want)
		}
	}
}

func TestManifestDigestSaysNothingOfSecretValues(t *testing.T) {
	one, _ := children(parent, "kind: Secret, metadata: {name: a}, stringData: {k: one}")
	two, _ := children(parent, "kind: Secret, metadata: {name: a}, data: {k: dHdv}")
	if one.Digest() != two.Digest() || one.Children[0].Digest == two.Children[0].Digest {
		t.Fatal("the values must reach the Secret's own digest, and not the parent's")
	}
}

func drawRef(t *rapid.T) object.Ref {
	ref := object.Ref{Kind: rapid.SampledFrom([]string{"ConfigMap", "PersistentVolumeClaim", "Namespace"}).Draw(t, "kind"), Name: rapid.SampledFrom([]string{"a", "b", "home"}).Draw(t, "name")}
	if !ref.IsNamespace() {
		ref.Namespace = rapid.SampledFrom([]string{"a", "home"}).Draw(t, "namespace")
	}
	return ref
}

// drawLive also says whether the object is ours, by the rule and not by the code under test.
func drawLive(t *rapid.T, ref object.Ref) (live *object.Live, ours bool) {
	pick := func(what string, values ...string) string { return rapid.SampledFrom(values).Draw(t, what) }
	live = &object.Live{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: ref.Kind}, ObjectMeta: metav1.ObjectMeta{Namespace: ref.Namespace, Name: ref.Name, ResourceVersion: "7"}}
	live.Labels = map[string]string{object.OwnerLabel: pick("label", owner.Label, owner.Label, "", "another")}
	live.Annotations = map[string]string{object.Prune: pick("prune", "", "true", "false"), object.Wave: pick("wave", "", "-1", "2"), object.Referenced: pick("referenced", "", "parent-uid", "earlier")}
	writer := pick("reference", "", owner.FieldManager(), "kube-controller-manager")
	if writer != "" {
		live.OwnerReferences = []metav1.OwnerReference{{UID: owner.UID}}
		fields := &metav1.FieldsV1{}
		fields.SetRawString(`{"f:metadata":{"f:ownerReferences":{"k:{\"uid\":\"parent-uid\"}":{}}}}`)
		live.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: writer, FieldsV1: fields}}
	}
	if rapid.IntRange(0, 5).Draw(t, "deleting") == 0 {
		live.DeletionTimestamp = &metav1.Time{}
	}
	return live, live.Labels[object.OwnerLabel] == owner.Label || writer == owner.FieldManager()
}

func TestRemovalsKeepTheGuarantees(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		policy := plan.Policy{Owner: owner, Prune: rapid.IntRange(0, 5).Draw(t, "prune") > 0}
		occasion := rapid.SampledFrom([]plan.Occasion{plan.Release, plan.Prune, plan.Finalize}).Draw(t, "occasion")
		var entries []plan.Removal
		var staying []object.Ref
		ours := map[object.Ref]bool{}
		for _, ref := range rapid.SliceOfDistinct(rapid.Custom(drawRef), rapid.ID).Draw(t, "refs") {
			switch state := rapid.IntRange(0, 5).Draw(t, "state"); {
			case state == 0 && occasion == plan.Prune:
				staying = append(staying, ref)
			case state == 1:
				entries = append(entries, plan.Removal{Ref: ref})
			default:
				e := plan.Removal{Ref: ref}
				e.Live, ours[ref] = drawLive(t, ref)
				entries = append(entries, e)
			}
		}
		policy.Removals(entries, staying, occasion)
		for i, e := range entries {
			must := func(holds bool, rule string) {
				if !holds {
					t.Fatalf("%s is %s, but %s", e.Ref, e.Action, rule)
				}
			}
			must(i == 0 || entries[i-1].Wave >= e.Wave, "later waves go first")
			must(ours[e.Ref] || e.Action == plan.Forgotten, "a stranger is only forgotten")
			must(!ours[e.Ref] || e.Action != plan.Forgotten || e.Ref.IsNamespace() && e.Ref.Name == "home" && e.Live.Deleting(), "ours stays listed until it is gone")
			must(e.Action != plan.Retained || occasion == plan.Prune, "only pruning retains")
			if e.Action != plan.Deleted {
				plain := ours[e.Ref] && e.Ref.Kind == "ConfigMap" && e.Live.Annotations[object.Prune] != "false" && !e.Live.Deleting()
				must(!plain || !policy.Prune || occasion != plan.Prune, "a plain dropped child is deleted")
				continue
			}
			must(policy.Prune && occasion != plan.Release && e.Live.Annotations[object.Prune] != "false", "it is never to be deleted")
			must(occasion != plan.Prune || e.Ref.Kind == "ConfigMap" || e.Live.Annotations[object.Prune] == "true", "it holds data")
			must(occasion != plan.Finalize || e.Live.Annotations[object.Referenced] != "parent-uid" || len(e.Live.OwnerReferences) > 0, "it was orphaned")
			inside := func(ref object.Ref) bool { return e.Ref.IsNamespace() && ref.Namespace == e.Ref.Name }
			must(!slices.ContainsFunc(staying, inside), "a rendered child is in it")
			must(!slices.ContainsFunc(entries, func(o plan.Removal) bool {
				return inside(o.Ref) && (o.Action == plan.Released || o.Action == plan.Retained)
			}), "a kept child is in it")
		}
	})
}

func TestDecisionsKeepTheGuarantees(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ref := drawRef(t)
		options := rapid.SampledFrom([]string{"", "adopt: 'true'", "prune: 'false'", "update: never"}).Draw(t, "option")
		if options != "" {
			options = object.Prefix + options
		}
		m, err := children(parent, fmt.Sprintf("kind: %s, metadata: {name: %s, namespace: %q, annotations: {%s}}", ref.Kind, ref.Name, ref.Namespace, options))
		if err != nil {
			t.Fatal(err)
		}
		c := m.Children[0]
		policy := plan.Policy{Owner: owner, Prune: rapid.Bool().Draw(t, "prune"), BeforeDelete: rapid.Bool().Draw(t, "beforedelete"), Force: rapid.Bool().Draw(t, "force")}
		live, ours := drawLive(t, ref)
		action := policy.Decide(c, plan.Seen{Live: live})
		if (action == plan.Conflict || action == plan.Adopted) == ours || action == plan.Adopted && !c.Adopt || c.CreateOnly && ours && action != plan.Unchanged && action != plan.Terminating {
			t.Fatalf("%s, though ours is %v", action, ours)
		}
		before, _ := json.Marshal(c.Content)
		desired := unstructured.Unstructured{Object: policy.Desired(c, live)}
		if after, _ := json.Marshal(c.Content); string(before) != string(after) {
			t.Fatalf("the rendered child was changed to %s", after)
		}
		collectable := policy.Prune && !policy.BeforeDelete && !c.Keep && live.Annotations[object.Prune] != "false" && ref.Namespace == "home"
		if (len(desired.GetOwnerReferences()) > 0) != collectable || desired.GetResourceVersion() != "7" || desired.GetLabels()[object.OwnerLabel] != owner.Label {
			t.Fatalf("would apply %v", desired.Object)
		}
	})
}
