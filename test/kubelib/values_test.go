// Package kubelib_test checks the built-in kube.libsonnet: its values, its errors, and that the API server takes
// what it makes.
package kubelib_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/aymanbagabas/go-udiff"
	"github.com/google/go-jsonnet"

	"github.com/jsonnet-controller/jsonnet-controller/internal/testenv"
)

const prelude = `local kube = import 'kube.libsonnet';
local container = kube.Container('c') { image: 'i' };
local runs = { spec+: { template+: { spec+: { containers_: { c: container } } } } };
`

// evaluate runs a template as it would run for a parent named "app" in a namespace.
func evaluate(source, namespace string) (string, error) {
	vm := jsonnet.MakeVM()
	vm.Importer(&jsonnet.FileImporter{JPaths: []string{filepath.Join(env.Root, "internal", "engine", "lib")}})
	vm.ExtVar("name", "app")
	vm.ExtVar("namespace", namespace)
	vm.ExtCode("object", "{ kind: 'App' }")
	return vm.EvaluateAnonymousSnippet("template.jsonnet", source)
}

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	testenv.Must(t, err)
	return string(content)
}

func requireValue(t *testing.T, source, want string) {
	t.Helper()
	got, err := evaluate(source, "shop")
	testenv.Must(t, err)
	normal := func(text string) string {
		var value any
		testenv.Must(t, json.Unmarshal([]byte(text), &value))
		indented, err := json.MarshalIndent(value, "", "  ")
		testenv.Must(t, err)
		return string(indented) + "\n"
	}
	if diff := udiff.Unified("want", "got", normal(want), normal(got)); diff != "" {
		t.Error(diff)
	}
}

func TestCases(t *testing.T) {
	for _, name := range []string{"cluster", "helpers", "web", "workloads"} {
		t.Run(name, func(t *testing.T) {
			requireValue(t, read(t, "testdata/"+name+".jsonnet"), read(t, "testdata/"+name+".json"))
		})
	}
}

func TestValues(t *testing.T) {
	for _, c := range []struct{ name, source, want string }{
		{"quantities", `std.map(kube.siToNum, ['2k', '1.5Gi', '.5', '3', 7, '-100m', '1e3', '5E-1', '1E', '250u'])`,
			`[2000, 1610612736, 0.5, 3, 7, -0.1, 1000, 0.5, 1e18, 0.00025]`},
		{"env values become strings", `(container { env_: { A_B: 1, C: true, D: null } }).env`,
			`[{"name": "A_B", "value": "1"}, {"name": "C", "value": "true"}, {"name": "D"}]`},
		{"the plain field wins", `(container { env_: { A: 'a' }, env: [] }).env`, `[]`},
		{"a null container is dropped", `[c.name for c in (kube.PodSpec { containers_: { default: null, z_z: { image: 'i' } } }).containers]`, `["z-z"]`},
		{"a chosen default container", `[c.name for c in (kube.PodSpec { default_container: 'b', containers_: { a: {}, b: {}, c: {} } }).containers]`, `["b", "a", "c"]`},
		{"ports by protocol", `(kube.PodSpec { containers: [{}, { ports: [{ containerPort: 1 }, { containerPort: 2, protocol: 'UDP' }] }] }).ports('UDP')`, `[2]`},
		{"secrets are UTF-8", `(kube.Secret('s') { data_: { k: 'é€' } }).data`, `{"k": "w6nigqw="}`},
		{"a generated key", `kube.SecretKeyRef(kube.Secret('s') { metadata+: { annotations: { 'jsonnet-controller.io/generate': 'a, b' } } }, 'b')`,
			`{"secretKeyRef": {"name": "s", "key": "b"}}`},
		{"a stringData key", `kube.SecretKeyRef({ metadata: { name: 's' }, stringData: { k: '' } }, 'k')`, `{"secretKeyRef": {"name": "s", "key": "k"}}`},
		{"the parent's namespace", `local s = kube.Service('web') { spec: { ports: [{ port: 80 }] } }; [s.http_url, s.proxy_urlpath]`,
			`["http://web.shop.svc:80/", "/api/v1/namespaces/shop/services/web/proxy/"]`},
		{"subjects", `(kube.RoleBinding('b') { subjects_: [kube.User('u'), kube.ServiceAccount('a')] }).subjects`,
			`[{"apiGroup": "rbac.authorization.k8s.io", "kind": "User", "name": "u"}, {"kind": "ServiceAccount", "name": "a", "namespace": "shop"}]`},
		{"policy types", `(kube.NetworkPolicy('p') { spec+: { egress_: { all: {} } } }).spec.policyTypes`, `["Egress"]`},
		{"a definition's name follows its plural", `(kube.CustomResourceDefinition('example.com', 'v1', 'Policy') { spec+: { names+: { plural: 'policies' } } }).metadata.name`,
			`"policies.example.com"`},
		{"extending the base", `(kube { _Object(a, k, n):: super._Object(a, k, n) { metadata+: { namespace: 'x' } } }).Deployment('d').metadata.namespace`, `"x"`},
	} {
		t.Run(c.name, func(t *testing.T) { requireValue(t, prelude+c.source, c.want) })
	}
}

func TestErrors(t *testing.T) {
	for _, c := range []struct{ source, want string }{
		{`kube.Container('c')`, "Container c needs image"},
		{`container { tty: true }`, "tty needs stdin"},
		{`kube.Pod('p')`, "at least one container"},
		{`kube.PodSpec { default_container: 'x', containers_: { c: container } }`, `default_container is "x"`},
		{`kube.StorageClass('s')`, "StorageClass s needs provisioner"},
		{`kube.PersistentVolumeClaim('c')`, "needs storage"},
		{`kube.StatefulSet('s') + runs + { spec+: { volumeClaimTemplates_: { data: {} } } }`, "PersistentVolumeClaim data needs storage"},
		{`kube.ConfigMap('c') { data: { port: 80 } }`, "data.port must be a string"},
		{`kube.Secret('s') { data_: { pin: 1234 } }`, "data_.pin must be a string"},
		{`kube.SealedSecret('s')`, "needs spec.datalines_"},
		{`kube.Ingress('i') { spec: { rules: [{ http: { paths: [{ path: 'api' }] } }] } }`, `"api" must be absolute`},
		{`kube.Deployment('d') + runs + { spec+: { replicas: 0 } }`, "replicas must be at least 1"},
		{`kube.CronJob('c') { spec+: { jobTemplate+: runs } }`, "needs spec.schedule"},
		{`kube.HorizontalPodAutoscaler('h') { spec+: { maxReplicas: 2 } }`, "needs target"},
		{`kube.HorizontalPodAutoscaler('h') { target: kube.Deployment('d') + runs }`, "needs spec.maxReplicas"},
		{`kube.HorizontalPodAutoscaler('h') { target: kube.Deployment('d') + runs, spec+: { minReplicas: 3, maxReplicas: 2 } }`, "must not be below"},
		{`kube.PodDisruptionBudget('b')`, "needs target_pod"},
		{`kube.Service('s')`, "needs target_pod"},
		{`kube.Service('s') { target_pod: (kube.Deployment('d') + runs).spec.template }`, "a port on the first container"},
		{`kube.Service('s').host`, "needs metadata.namespace"},
		{`kube.RoleBinding('b')`, "needs roleRef_"},
		{`kube.ConfigMapRef(kube.ConfigMap('c') { data: { a: '' } }, 'b')`, `has no key "b"; its keys are: a`},
		{`kube.SecretKeyRef(kube.Secret('s'), 'b')`, `Secret s has no key "b"`},
		{`kube.podRef(kube.ConfigMap('c'))`, "has no pod template"},
		{`kube.siToNum('1GB')`, "not a quantity"},
		{`kube.siToNum('1.2.3')`, "not a quantity"},
		{`kube.siToNum('')`, "not a quantity"},
		{`kube.ThirdPartyResource('t')`, "use CustomResourceDefinition"},
	} {
		if _, err := evaluate(prelude+c.source, ""); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got error %v, want one with %q", c.source, err, c.want)
		}
	}
}
