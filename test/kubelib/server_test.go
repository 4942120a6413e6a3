package kubelib_test

import (
	"encoding/json"
	"path/filepath"
	"regexp"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/jsonnet-controller/jsonnet-controller/internal/kubelib"
	"github.com/jsonnet-controller/jsonnet-controller/internal/testenv"
)

var env testenv.Env

func TestMain(m *testing.M) { testenv.Run(m, &env, nil) }

// apply renders a map of objects and applies each on the server side, in a namespace of their own.
func apply(t *testing.T, source string) {
	t.Helper()
	namespace := env.Namespace(t)
	// Admission refuses a pod until its namespace has this account.
	env.ServiceAccount(t, namespace, "default")
	output, err := evaluate(source, namespace)
	testenv.Must(t, err)
	var objects map[string]map[string]any
	testenv.Must(t, json.Unmarshal([]byte(output), &objects))
	if len(objects) == 0 {
		t.Fatal("the template yields nothing")
	}
	for key, content := range objects {
		kubelib.Complete(content)
		body, err := json.Marshal(content)
		testenv.Must(t, err)
		object := &unstructured.Unstructured{Object: content}
		object.SetNamespace(namespace)
		err = env.Client.Patch(t.Context(), object, client.RawPatch(types.ApplyPatchType, body),
			client.FieldOwner("test"), client.ForceOwnership, client.FieldValidation("Strict"))
		if err != nil {
			t.Errorf("%s: %v", key, err)
		}
	}
}

func TestServerAcceptsEveryConstructor(t *testing.T) {
	apply(t, read(t, "testdata/every-object.jsonnet"))
}

func TestServerAcceptsTheDocumentedExamples(t *testing.T) {
	page := read(t, filepath.Join(env.Root, "docs", "kube-library.md"))
	examples := regexp.MustCompile("(?s)```jsonnet\n(.*?)```").FindAllStringSubmatch(page, -1)
	if len(examples) == 0 {
		t.Fatal("the page has no examples")
	}
	for _, example := range examples {
		apply(t, example[1])
	}
}

func TestAggregatedRulesSurviveAnApply(t *testing.T) {
	const source = prelude + `{ role: kube.ClusterRole('aggregated') { aggregationRule: { clusterRoleSelectors: [{ matchLabels: { a: 'b' } }] } } }`
	apply(t, source)
	role := &rbacv1.ClusterRole{}
	testenv.Must(t, env.Client.Get(t.Context(), client.ObjectKey{Name: "aggregated"}, role))
	role.Rules = []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"get"}}}
	testenv.Must(t, env.Client.Update(t.Context(), role))

	apply(t, source)
	testenv.Must(t, env.Client.Get(t.Context(), client.ObjectKey{Name: "aggregated"}, role))
	if len(role.Rules) != 1 {
		t.Errorf("applying again left the rules %v", role.Rules)
	}
}
