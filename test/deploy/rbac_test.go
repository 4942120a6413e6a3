package deploy_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jsonnet-controller/jsonnet-controller/internal/testenv"
)

// grant applies a project's generated RBAC to a new account. It returns the flags that run the manager as that
// account, and what was generated.
func grant(t *testing.T, watches string, args ...string) (flags []string, generated *testenv.Process) {
	t.Helper()
	home := env.Namespace(t)
	generated = testenv.Start(t, env.Command(t, "jsonnet-controller",
		append([]string{"manifests", "--watches", watches, "--only", "rbac", "--controller-name", home, "--service-account", home + "/manager"}, args...)...))
	if strings.Contains(succeed(t, generated), "*") {
		t.Fatal("the RBAC has a wildcard")
	}
	env.Kubectl(t, generated.Stdout(), "apply", "--filename", "-")
	return append([]string{"--kubeconfig", env.ServiceAccount(t, home, "manager")}, args...), generated
}

func requireNothingForbidden(t *testing.T, manager *testenv.Process) {
	t.Helper()
	if manager.Stop(); strings.Contains(manager.Stderr(), "forbidden") {
		t.Error("a request was forbidden")
	}
}

// These are not parallel, since the examples watch every namespace.
func TestEveryExampleWorksWithOnlyItsGeneratedRBAC(t *testing.T) {
	// The namespace is where the children go, if that is not the sample's own.
	examples := map[string]struct{ crd, parent, namespace, kinds, children string }{
		"webapp":          {"webapps.example.com", "webapp/hello", "", "deployments,services,ingresses,hpa,jobs", "Deployment Service Ingress HorizontalPodAutoscaler Job"},
		"database":        {"databases.example.com", "database/orders", "", "statefulsets,services", "StatefulSet Service"},
		"secret-sync":     {"", "secret/registry", "storefront", "secrets", "Secret"},
		"service-per-pod": {"", "statefulset/cache", "", "services", "Service Service Service"},
		"tenant":          {"", "namespace/shop", "shop", "resourcequotas,networkpolicies,rolebindings", "ResourceQuota NetworkPolicy RoleBinding RoleBinding"},
	}
	files, err := filepath.Glob(filepath.Join(env.Root, "examples", "*", "watches.json"))
	testenv.Must(t, err)
	for _, watches := range append(files, filepath.Join(env.Root, "watches.json")) {
		name := filepath.Base(filepath.Dir(watches))
		if filepath.Dir(watches) == env.Root {
			name = "webapp"
		}
		t.Run(name, func(t *testing.T) {
			e, known := examples[name]
			if !known {
				t.Fatal("add this example to the table")
			}
			namespace := env.Namespace(t)
			if e.namespace == "" {
				e.namespace = namespace
			}
			fakeWorkloads(t, namespace)
			flags, generated := grant(t, watches)
			if generated.Stderr() != "" {
				t.Errorf("manifests warns: %s", generated.Stderr())
			}
			manager := startManager(t, watches, flags...)
			manager.WaitFor("Watching")
			kubectl(t, namespace, "apply --filename "+filepath.Join(env.Root, "examples", name, "sample.yaml"))
			await(t, e.namespace, e.kinds+owned, "{.items[*].kind}", e.children)
			if e.crd != "" {
				await(t, namespace, e.parent, readyReason, "Applied")
			}

			children := strings.Fields(kubectl(t, e.namespace, "get --output name "+e.kinds+owned))
			kubectl(t, e.namespace, "delete --wait=false "+children[0])
			await(t, namespace, "events --all-namespaces --field-selector reason=DriftRepaired,involvedObject.uid="+field(t, namespace, e.parent, "{.metadata.uid}"), "{.items[0].reason}", "DriftRepaired")

			kubectl(t, namespace, "delete --wait=false "+e.parent)
			await(t, namespace, e.parent, "{.metadata.finalizers}", "")
			await(t, e.namespace, e.kinds+owned, names, "")
			requireNothingForbidden(t, manager)
		})
	}
}

func TestRolesAreEnoughForAWatchWithNamespaces(t *testing.T) {
	t.Parallel()
	namespace, shared, elsewhere := env.Namespace(t), env.Namespace(t), env.Namespace(t)
	record := func(event string) string {
		return fmt.Sprintf(`{apiVersion: 'v1', kind: 'ServiceAccount', metadata: {generateName: '%s-', labels: {event: '%[1]s'}}}`, event)
	}
	watches := project(t, map[string]string{
		// With no "children", all but the look-up has to come from the fixture.
		"watches.json": fmt.Sprintf(`[{"resource": "cm", "directory": "app", "selector": "note", "namespaces": [%q], "reads": ["secrets"], "readNamespaces": [%q]}]`, namespace, shared),
		"app/manifest.jsonnet": fmt.Sprintf(`
			local controller = import 'controller.libsonnet', kube = import 'kube.libsonnet', name = controller.name;
			{
			  role: kube.Role(name) { rules: [{apiGroups: [''], resources: ['pods/log'], resourceNames: [name], verbs: ['get']}] },
			  own: kube.RoleBinding(name) + controller.wave(1) + { roleRef_: $.role, subjects_: [kube.Group('team')] },
			  view: kube.RoleBinding(name + '-view') { roleRef_: kube.ClusterRole('view'), subjects_: [kube.Group('team')] },
			  copy: kube.ConfigMap(name + '-copy') + controller.wave(2) + controller.waitFor('limitranges gate') + {
			    metadata+: {namespace: '%s'},
			    data: {text: if controller.get('secrets', 'settings', '%s') == null then 'missing' else 'found'},
			  },
			}`, elsewhere, shared),
		"app/oncreate/record.jsonnet":     record("oncreate"),
		"app/beforedelete/record.jsonnet": record("beforedelete"),
		// While this is pending, the manager asks whether the namespace is being deleted.
		"app/ondelete/never.jsonnet": `(import 'controller.libsonnet').pending('for ever')`,
		"app/tests/one.yaml":         fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: sample, namespace: %s, labels: {note: ""}}}`, namespace),
	})
	flags, generated := grant(t, watches)
	if strings.Contains(generated.Stdout(), "\nkind: Cluster") || !strings.Contains(generated.Stderr(), "inferred from the fixtures") {
		t.Error("want only Roles, and a warning that the children are inferred")
	}
	manager := startManager(t, watches, flags...)
	writeNote(t, namespace, "a", "", "")
	await(t, namespace, "rolebindings"+owned, names, "a a-view")
	apply(t, elsewhere, `{"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "gate"}}`)
	awaitCopy(t, elsewhere, "a", "missing")
	kubectl(t, shared, "create secret generic settings")
	awaitCopy(t, elsewhere, "a", "found")

	kubectl(t, namespace, "delete configmap a --wait=false")
	await(t, namespace, "roles,rolebindings"+owned, names, "")
	await(t, namespace, "serviceaccounts -l event", "{.items[*].metadata.labels.event}", "beforedelete oncreate")
	if answer := env.Kubectl(t, "", "auth", "can-i", flags[0], flags[1], "--namespace", namespace, "get", "namespace/"+namespace); answer != "yes\n" {
		t.Errorf("may the manager read its parents' namespace? %s", answer)
	}
	kubectl(t, namespace, "annotate configmap a jsonnet-controller.io/suspend=true")
	await(t, namespace, "configmap/a", "{.metadata.name}", "")
	requireNothingForbidden(t, manager)
}

func TestAForbiddenRequestNamesTheMissingRule(t *testing.T) {
	t.Parallel()
	namespace := env.Namespace(t)
	files := notes(namespace)
	flags, _ := grant(t, project(t, files))
	files["watches.json"] = strings.Replace(files["watches.json"], `["v1/ConfigMap"]`, `["v1/ConfigMap", "v1/Secret"]`, 1)
	files["note/manifest.jsonnet"] = `{apiVersion: 'v1', kind: 'Secret', metadata: {name: 'new'}}`
	watches := project(t, files)
	manager := startManager(t, watches, flags...)
	writeNote(t, namespace, "a", "", "one")
	manager.WaitFor(`add the rule {apiGroups: [\"\"], resources: [\"secrets\"], verbs: [\"list\"]} to a Role in ` + namespace)

	kubectl(t, namespace, "create role more --resource secrets --verb get,list,watch,create,patch")
	kubectl(t, namespace, "create rolebinding more --role more --group system:serviceaccounts")
	await(t, namespace, "secrets"+owned, names, "new")
}
