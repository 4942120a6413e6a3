package inventory_test

import (
	"errors"
	"flag"
	"os"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/jsonnet-controller/jsonnet-controller/internal/inventory"
	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // The command line is parsed later, and can still override it.
	os.Exit(m.Run())
}

func format1(t testing.TB) string {
	data, err := os.ReadFile("testdata/format-1.json")
	if err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(string(data))
}

// Clusters hold this format, so every release must read the file whole. Never edit it; add another.
func TestFormat1(t *testing.T) {
	want := inventory.Inventory{
		UID: "0b7c6c1e-5d0a-4b6f-9c56-3f1f6a1d2e01",
		Children: map[object.Ref]inventory.Entry{
			{Group: "rbac.authorization.k8s.io", Kind: "ClusterRole", Name: "shop:reader"}: {},
			{Kind: "ConfigMap", Namespace: "other", Name: "web"}:                           {},
			{Kind: "ConfigMap", Namespace: "shop", Name: "a"}:                              {},
			{Kind: "ConfigMap", Namespace: "shop", Name: "web"}:                            {},
			{Group: "apps", Kind: "Deployment", Namespace: "shop", Name: "web"}:            {},
			{Group: "batch", Kind: "Job", Namespace: "shop", Name: "migrate"}:              {Completed: "8f14e45fceea167a5a36dedd4bea2543"},
		},
		Events: inventory.Events{Number: 4712, New: true, Started: "onchange", Manifest: "c9f0f895fb98ab9159f51fd0297e236d",
			SecretChanged: true, Finished: []string{"web-backup-0123456789"}, Cleared: true},
		SyncedAt: "45c48cce2e2d7fbdea1afc51c7c6ad26", SyncFailure: "Conflict",
	}
	if got, err := inventory.Decode(format1(t)); err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, %v", got, err)
	}
	if got := want.Encode(); got != format1(t) {
		t.Fatalf("an upgrade would rewrite every parent with %s", got)
	}
}

func TestDamagedAndNewer(t *testing.T) {
	for _, text := range []string{"", "null", "{}", "[]", `{"v":1`, `{"v":1,"children":[]}`, `{"v":1,"children":{"Secret":{"a":["../b"]}}}`, `{"v":1,"children":{"":{"a":["b"]}}}`} {
		if _, err := inventory.Decode(text); err == nil || errors.Is(err, inventory.ErrNewer) {
			t.Errorf("%s: got %v, want it called damaged", text, err)
		}
	}
	if _, err := inventory.Decode(`{"children":"of another shape","v":2}`); !errors.Is(err, inventory.ErrNewer) {
		t.Errorf("got %v, want ErrNewer", err)
	}
}

func TestShellAnnotationIsNeverReadAsYAML(t *testing.T) {
	if listed, ok := inventory.DecodeShell("apiVersion: &a v1\nkind: *a\n"); ok || listed != nil {
		t.Fatal("aliases were expanded, so a small annotation could fill the manager's memory")
	}
}

func TestEncodingLosesNothing(t *testing.T) {
	name := rapid.StringN(1, 8, -1).Filter(inventory.IsPathSegment)
	rapid.Check(t, func(t *rapid.T) {
		want := inventory.New(rapid.String().Draw(t, "uid"))
		want.Events = inventory.Events{Number: rapid.Uint64().Draw(t, "number"), New: rapid.Bool().Draw(t, "new")}
		for range rapid.IntRange(0, 20).Draw(t, "children") {
			ref := object.Ref{
				Group: rapid.SampledFrom([]string{"", "batch", "a.example.com"}).Draw(t, "group"), Kind: rapid.SampledFrom([]string{"Job", "Secret"}).Draw(t, "kind"),
				Namespace: rapid.OneOf(rapid.Just(""), name).Draw(t, "namespace"), Name: name.Draw(t, "name"),
			}
			if want.Add(ref); ref.IsJob() {
				want.Children[ref] = inventory.Entry{Completed: rapid.String().Draw(t, "completed")}
			}
		}
		got, err := inventory.Decode(want.Encode())
		if err != nil || !reflect.DeepEqual(got, want) || got.Encode() != want.Encode() {
			t.Fatalf("%s became %+v, %v", want.Encode(), got, err)
		}
	})
}

func FuzzDecode(f *testing.F) {
	f.Add(format1(f))
	f.Add(`{"v":1,"children":{"A.":{"":["b","b"]}}}`)
	f.Fuzz(func(t *testing.T, text string) {
		first, err := inventory.Decode(text)
		if err != nil {
			return
		}
		if second, err := inventory.Decode(first.Encode()); err != nil || !reflect.DeepEqual(first.Children, second.Children) || first.Encode() != second.Encode() {
			t.Fatalf("%s does not read back: %v", first.Encode(), err)
		}
	})
}

func FuzzDecodeShell(f *testing.F) {
	const document = `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"a"},"data":{"n":"1"}}`
	f.Add("---\n" + document + "\n...\n")
	f.Add("---\n[" + document + ", null]\n---\n{\"apiVersion\":\"v1\",\"kind\":\"List\",\"items\":[" + document + "]}\n...\n")
	stranger := &object.Live{}
	stranger.Annotations = map[string]string{object.LastApplied: `{"apiVersion":"v1","kind":"Secret","data":{"k":"\u0001never listed"}}`}
	f.Fuzz(func(t *testing.T, text string) {
		listed, _ := inventory.DecodeShell(text)
		for _, l := range listed {
			if l.Agrees(stranger) || l.Agrees(&object.Live{}) {
				t.Fatalf("%v agrees with an object that it does not describe", l.Ref)
			}
		}
	})
}
