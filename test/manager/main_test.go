// Package manager_test runs the real manager against a real API server, one file for each feature.
package manager_test

import (
	"fmt"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/jsonnet-controller/jsonnet-controller/internal/devcluster"
	"github.com/jsonnet-controller/jsonnet-controller/internal/testenv"
)

var env testenv.Env

// The garbage collector is left off here, so that every deletion seen is the manager's own.
func TestMain(m *testing.M) { testenv.Run(m, &env, env.InstallWidgets) }

const (
	widget     = testenv.Widget
	configMap  = "v1/ConfigMap"
	secret     = "v1/Secret"
	service    = "v1/Service"
	claim      = "v1/PersistentVolumeClaim"
	deployment = "apps/v1/Deployment"
	job        = "batch/v1/Job"
	crdKind    = "apiextensions.k8s.io/v1/CustomResourceDefinition"

	prefix       = "jsonnet-controller.io/"
	inventoryKey = "inventory.jsonnet-controller.io/jsonnet-controller"
	finalizer    = "jsonnet-controller.io/jsonnet-controller"
)

type files = map[string]string

var field = testenv.Field

func run(t *testing.T, keys string, f files) *testenv.World {
	t.Helper()
	t.Parallel()
	return env.World(t, keys, f).Run()
}

// meta writes metadata with options such as "wave=1".
func meta(name string, options ...string) string {
	var annotations []string
	for _, option := range options {
		key, value, _ := strings.Cut(option, "=")
		annotations = append(annotations, fmt.Sprintf("%s%s: %q", prefix, key, value))
	}
	namespace := ""
	if before, after, qualified := strings.Cut(name, "/"); qualified {
		namespace, name = ", namespace: "+before, after
	}
	return fmt.Sprintf("metadata: {name: %s%s, annotations: {%s}}", name, namespace, strings.Join(annotations, ", "))
}

func cm(name, value string, options ...string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, %s, data: {v: %q}}", meta(name, options...), value)
}

func deploymentOf(name, image string, options ...string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, %s, spec: {selector: {matchLabels: {app: a}},
		template: {metadata: {labels: {app: a}}, spec: {containers: [{name: c, image: %q}]}}}}`, meta(name, options...), image)
}

func jobOf(name, image string, options ...string) string {
	return fmt.Sprintf(`{apiVersion: batch/v1, kind: Job, %s, spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: %q}]}}}}`,
		meta(name, options...), image)
}

func claimOf(name string, options ...string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolumeClaim, %s, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`, meta(name, options...))
}

func secretOf(name, body string, options ...string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Secret, %s, %s}", meta(name, options...), body)
}

// invalid is a child that the API server refuses.
const invalid = `{apiVersion: v1, kind: Service, metadata: {name: invalid}, spec: {ports: [{port: 0}]}}`

// marker is a handler file that leaves a ConfigMap for each event.
func marker(name string) string {
	return fmt.Sprintf(`{apiVersion: 'v1', kind: 'ConfigMap', metadata: {generateName: '%s-'}}`, name)
}

func countNamed(w *testenv.World, kind, prefix string) (n int) {
	for _, item := range w.List(kind) {
		if strings.HasPrefix(item.GetName(), prefix) {
			n++
		}
	}
	return n
}

func awaitNamed(w *testenv.World, prefix string, want int) {
	w.T.Helper()
	testenv.Eventually(w.T, func() error {
		if got := countNamed(w, configMap, prefix); got != want {
			return fmt.Errorf("%d ConfigMaps start with %q, want %d", got, prefix, want)
		}
		return nil
	})
}

func endJob(w *testenv.World, name string, success bool) {
	w.T.Helper()
	testenv.Eventually(w.T, func() error {
		j := &batchv1.Job{}
		if err := w.Client.Get(w.T.Context(), client.ObjectKey{Namespace: w.NS, Name: name}, j); err != nil {
			return err
		}
		if success {
			devcluster.FakeSuccess(j)
		} else {
			devcluster.FakeFailure(j)
		}
		return w.Client.Status().Update(w.T.Context(), j)
	})
}

// deny has an admission policy refuse an operation in the world's namespace, until the returned function is called.
func deny(w *testenv.World, operation, resource, message string, probe func() error) (lift func()) {
	w.T.Helper()
	const group = "admissionregistration.k8s.io/v1/"
	w.Create(group+"ValidatingAdmissionPolicy", "/$NS", fmt.Sprintf(`spec: {
		matchConstraints: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}},
			resourceRules: [{apiGroups: ["*"], apiVersions: ["*"], operations: [%s], resources: [%s]}]},
		validations: [{expression: "false", messageExpression: %q}]}`, operation, resource, message))
	w.Create(group+"ValidatingAdmissionPolicyBinding", "/$NS", `spec: {policyName: $NS, validationActions: [Deny]}`)
	testenv.Eventually(w.T, func() error {
		if err := probe(); !apierrors.IsInvalid(err) {
			return fmt.Errorf("the policy is not in force yet: %w", err)
		}
		return nil
	})
	return func() { w.Delete(group+"ValidatingAdmissionPolicyBinding", "/$NS") }
}

func inventoryOf(w *testenv.World, name string) string {
	return w.Get(widget, name).GetAnnotations()[inventoryKey]
}

func expect[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// unchanged fails unless an object is exactly as it was.
func unchanged(w *testenv.World, was *unstructured.Unstructured) {
	w.T.Helper()
	now := w.Get(was.GetAPIVersion()+"/"+was.GetKind(), was.GetNamespace()+"/"+was.GetName())
	if now == nil || now.GetResourceVersion() != was.GetResourceVersion() {
		w.T.Fatalf("%s %s changed from %v to %v", was.GetKind(), was.GetName(), was, now)
	}
}

func noWrites(w *testenv.World, when string) {
	w.T.Helper()
	if writes := w.Proxy.Take(testenv.Request.IsWrite); len(writes) > 0 {
		w.T.Fatalf("%s: the manager wrote %v", when, writes)
	}
}
