package authoring_test

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/jsonnet-controller/jsonnet-controller/internal/cluster"
	"github.com/jsonnet-controller/jsonnet-controller/internal/kinds"
	"github.com/jsonnet-controller/jsonnet-controller/internal/offline"
	"github.com/jsonnet-controller/jsonnet-controller/internal/source"
	"github.com/jsonnet-controller/jsonnet-controller/internal/testenv"
	"github.com/jsonnet-controller/jsonnet-controller/pkg/render"
)

func TestTheBuiltInKindsAreTheServers(t *testing.T) {
	c, err := cluster.New(env.Config)
	testenv.Must(t, err)
	table := kinds.NewSet(offline.Builtin())
	for _, r := range offline.Builtin() {
		for _, version := range []string{r.Version, ""} {
			have, _ := table.Kind(r.GroupKind(), version)
			if want, err := c.Kind(t.Context(), r.GroupKind(), version); err != nil || !reflect.DeepEqual(have, want) {
				t.Errorf("builtin.txt has %#v, and the server %#v (%v)", have, want, err)
			}
		}
	}
	_, lists, err := discovery.NewDiscoveryClientForConfigOrDie(env.Config).ServerGroupsAndResources()
	testenv.Must(t, err)
	for _, list := range lists {
		for _, r := range list.APIResources {
			_, err := table.Resolve(list.GroupVersion + "/" + r.Name)
			if err != nil && !strings.Contains(r.Name, "/") && !strings.Contains(list.GroupVersion, "example.com") {
				t.Errorf("builtin.txt lacks %s of %s", r.Kind, list.GroupVersion)
			}
		}
	}
}

const probeCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: probes.defaults.example.com}
spec:
  group: defaults.example.com
  scope: Namespaced
  names: {kind: Probe, plural: probes}
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            default: {}
            properties:
              count: {type: integer, default: 0, minimum: 0, maximum: 9}
              enabled: {type: boolean, default: false}
              ratio: {type: number}
              size: {type: string, enum: [s, l]}
              maybe: {type: string, nullable: true, default: m}
              port: {x-kubernetes-int-or-string: true}
              filled: {type: object, default: {}, properties: {a: {type: string, default: a}}}
              absent: {type: object, required: [r], properties: {r: {type: string}, b: {type: string, default: b}}}
              words: {type: array, items: {type: string, default: w}}
              rows: {type: array, items: {type: object, properties: {c: {type: integer, default: 3}}}}
              byName: {type: object, additionalProperties: {type: object, default: {}, properties: {d: {type: integer, default: 4}}}}
              free: {x-kubernetes-preserve-unknown-fields: true}
              freeRows: {type: array, x-kubernetes-preserve-unknown-fields: true, items: {type: object}}
              half: {type: object, x-kubernetes-preserve-unknown-fields: true, properties: {strict: {type: object, properties: {e: {type: string, default: e}}}}}
              inner: {type: object, x-kubernetes-embedded-resource: true, properties: {f: {type: string, default: f}}}
`

// Each spec goes both to the API server and to the renderer, which must store the same or both refuse it.
func TestDefaultsAndRefusalsAreTheServers(t *testing.T) {
	dir, namespace := t.TempDir(), env.Namespace(t)
	testenv.WriteFiles(t, dir, map[string]string{
		"watches.json": `[{"resource": "probe", "directory": "."}]`, "crd.yaml": probeCRD, "manifest.jsonnet": "[]",
	})
	env.Kubectl(t, probeCRD, "apply", "-f", "-")
	env.Kubectl(t, "", "wait", "--for=create", "crd/probes.defaults.example.com")
	c, err := cluster.New(env.Config)
	testenv.Must(t, err)
	testenv.Eventually(t, func() error {
		_, err := c.Resolve(t.Context(), "probes.defaults.example.com")
		return err
	})
	accepted := []string{
		`null`, `{}`, `{count: null, enabled: null, size: null, maybe: null, filled: null, absent: null}`,
		`{count: 9, enabled: true, ratio: 1, size: l, port: http}`, `{ratio: 0.5, port: 80}`, `{absent: {r: x}, filled: {a: ""}}`,
		`{words: [x, null], rows: [{}, {c: 1, extra: 1}]}`, `{byName: {x: {}, z: null, w: {d: 1, extra: 1}}}`,
		`{extra: 1, free: {a: [{b: null}], c: null}}`, `{free: [1, {a: 1}], freeRows: [{a: {b: 1}}]}`,
		`{half: {extra: {a: 1}, strict: {extra: 1}}}`, `{inner: {apiVersion: v1, kind: Pod, metadata: {name: a}, extra: 1}}`,
	}
	refused := []string{
		`text`, `{count: "3"}`, `{count: 1.5}`, `{count: -1}`, `{count: 10}`, `{enabled: "true"}`, `{size: m}`, `{absent: {}}`, `{absent: {r: null}}`,
		`{words: x}`, `{words: [1]}`, `{rows: [{c: x}]}`, `{byName: {x: 1}}`,
	}
	for i, spec := range slices.Concat(accepted, refused) {
		text := fmt.Appendf(nil, "{apiVersion: defaults.example.com/v1, kind: Probe, metadata: {name: p, namespace: %s}, spec: %s}", namespace, spec)
		documents, err := source.Documents(text)
		testenv.Must(t, err)
		stored := &unstructured.Unstructured{Object: documents[0]}
		serverErr := env.Client.Create(t.Context(), stored, client.DryRunAll)
		results, err := render.Documents(t.Context(), dir+"/watches.json", text)
		if wantErr := i >= len(accepted); (serverErr != nil) != wantErr || (err != nil) != wantErr {
			t.Errorf("%s\nserver: %v\nrenderer: %v", spec, serverErr, err)
		} else if !wantErr {
			want, _ := json.Marshal(stored.Object["spec"])
			if got, _ := json.Marshal(results[0].Parent.Object["spec"]); string(got) != string(want) {
				t.Errorf("%s\nserver:   %s\nrenderer: %s", spec, want, got)
			}
		}
	}
}
