package kubelib_test

import (
	"testing"

	networkingv1 "k8s.io/api/networking/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/jsonnet-controller/jsonnet-controller/internal/testenv"
)

func TestTheManagerSuppliesTheLibraryAndItsDefaults(t *testing.T) {
	namespace, dir := env.Namespace(t), t.TempDir()
	testenv.WriteFiles(t, dir, map[string]string{
		"watches.json": `[{"resource": "v1/ConfigMap", "directory": "site"}]`,
		"site/manifest.jsonnet": `local kube = import 'kube.libsonnet';
local service = kube.Service('web') { spec: { ports: [{ port: 80 }] } };
kube.Ingress('web') { spec: { rules: [{ host: service.host, http: { paths: [{ path: '/', backend: service.name_port }] } }] } }`,
	})
	cmd := env.Command(t, "jsonnet-controller", "run", "--namespace", namespace, "--metrics-bind-address=0", "--health-probe-bind-address=0")
	cmd.Dir = dir
	testenv.Start(t, cmd)
	env.Kubectl(t, "", "create", "configmap", "site", "-n", namespace)

	ingress := &networkingv1.Ingress{}
	testenv.Eventually(t, func() error {
		return env.Client.Get(t.Context(), client.ObjectKey{Namespace: namespace, Name: "web"}, ingress)
	})
	rule := ingress.Spec.Rules[0]
	if rule.Host != "web."+namespace+".svc" || *rule.HTTP.Paths[0].PathType != networkingv1.PathTypeImplementationSpecific {
		t.Errorf("got the rule %s", &rule)
	}
}
