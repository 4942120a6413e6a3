// Package shell_test runs the operator and wait commands as scripts do: through bash and the links, against a real
// API server.
package shell_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/jsonnet-controller/jsonnet-controller/internal/testenv"
)

var env testenv.Env

func TestMain(m *testing.M) { testenv.Run(m, &env, nil) }

// sandbox is one test's namespace and working directory.
type sandbox struct {
	t              *testing.T
	namespace, dir string
}

func newSandbox(t *testing.T) sandbox {
	t.Helper()
	s := sandbox{t, env.Namespace(t), t.TempDir()}
	testenv.Must(t, os.Mkdir(filepath.Join(s.dir, "tmp"), 0o755))
	for _, link := range []string{"bash-operator", "wait_for.sh"} {
		testenv.Must(t, os.Symlink(env.Binary(t), filepath.Join(s.dir, link)))
	}
	// Admission refuses a pod until its namespace has this account.
	s.create(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}`)
	return s
}

// in gives a subtest its parent's sandbox.
func (s sandbox) in(t *testing.T) sandbox { return sandbox{t, s.namespace, s.dir} }

// bash starts a script that has the links on its PATH and the namespace in $NS.
func (s sandbox) bash(script string) *testenv.Process {
	s.t.Helper()
	cmd := env.Command(s.t, "bash", "-c", `PATH=$PWD:$PATH`+"\n"+script)
	cmd.Dir = s.dir
	cmd.Env = append(cmd.Env, "PWD="+s.dir, "NS="+s.namespace, "TMPDIR="+filepath.Join(s.dir, "tmp"), "DEBUG=")
	return testenv.Start(s.t, cmd)
}

func (s sandbox) parse(text string) *unstructured.Unstructured {
	s.t.Helper()
	object := &unstructured.Unstructured{}
	testenv.Must(s.t, yaml.Unmarshal([]byte(text), object))
	object.SetNamespace(s.namespace)
	return object
}

func (s sandbox) create(text string) *unstructured.Unstructured {
	s.t.Helper()
	object := s.parse(text)
	testenv.Must(s.t, env.Client.Create(s.t.Context(), object))
	return object
}

func (s sandbox) configMap(name string) *unstructured.Unstructured {
	s.t.Helper()
	return s.create(`{apiVersion: v1, kind: ConfigMap, metadata: {name: ` + name + `}, data: {colour: red, size: small}}`)
}

func (s sandbox) mergePatch(text string) client.Patch {
	s.t.Helper()
	patch, err := yaml.YAMLToJSON([]byte(text))
	testenv.Must(s.t, err)
	return client.RawPatch(types.MergePatchType, patch)
}

func (s sandbox) patch(object *unstructured.Unstructured, text string) {
	s.t.Helper()
	testenv.Must(s.t, env.Client.Patch(s.t.Context(), object, s.mergePatch(text)))
}

// setStatus stands in for the kubelet and the Job controller.
func (s sandbox) setStatus(object *unstructured.Unstructured, status string) {
	s.t.Helper()
	testenv.Must(s.t, env.Client.Status().Patch(s.t.Context(), object, s.mergePatch(`{status: `+status+`}`)))
}

// live returns a field of the server's object as text, which is "<nil>" if it is unset.
func (s sandbox) live(object *unstructured.Unstructured, path ...string) string {
	s.t.Helper()
	current := object.DeepCopy()
	testenv.Must(s.t, env.Client.Get(s.t.Context(), client.ObjectKeyFromObject(object), current))
	value, _, _ := unstructured.NestedFieldNoCopy(current.Object, path...)
	return fmt.Sprint(value)
}

func (s sandbox) awaitField(object *unstructured.Unstructured, want string, path ...string) {
	s.t.Helper()
	testenv.Eventually(s.t, func() error {
		if got := s.live(object, path...); got != want {
			return fmt.Errorf("%s is %s, want %s", strings.Join(path, "."), got, want)
		}
		return nil
	})
}

func (s sandbox) requireUnchanged(object *unstructured.Unstructured) {
	s.t.Helper()
	if s.live(object, "metadata", "resourceVersion") != object.GetResourceVersion() {
		s.t.Errorf("%s was written to: %s", object.GetName(), s.live(object))
	}
}

// account returns the kubeconfig of an account that has only the given rights, once they are in force.
func (s sandbox) account(group string, resources []string, verbs ...string) string {
	s.t.Helper()
	s.create(fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: limited},
rules: [{apiGroups: [%q], resources: [%s], verbs: [%s]}]}`, group, strings.Join(resources, ","), strings.Join(verbs, ",")))
	s.create(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: limited},
roleRef: {kind: Role, name: limited}, subjects: [{kind: ServiceAccount, name: limited}]}`)
	testenv.Eventually(s.t, func() error {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User:               "system:serviceaccount:" + s.namespace + ":limited",
			ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: s.namespace, Group: group, Resource: resources[0], Verb: verbs[0]},
		}}
		if err := env.Client.Create(s.t.Context(), review); err != nil || review.Status.Allowed {
			return err
		}
		return errors.New("the Role is not in force")
	})
	return env.ServiceAccount(s.t, s.namespace, "limited")
}

// requireExit waits for the process, and checks its exit code and that it printed each text.
func requireExit(t *testing.T, p *testenv.Process, code int, texts ...string) {
	t.Helper()
	if got := p.Wait(); got != code {
		t.Errorf("exit code %d, want %d", got, code)
	}
	for _, text := range texts {
		if !strings.Contains(p.Stdout()+p.Stderr(), text) {
			t.Errorf("%q was not printed", text)
		}
	}
}

// awaitCount waits until the process has printed text on stdout at least count times.
func awaitCount(t *testing.T, p *testenv.Process, text string, count int) {
	t.Helper()
	testenv.Eventually(t, func() error {
		running := p.Running()
		got := strings.Count(p.Stdout(), text)
		if got >= count {
			return nil
		}
		if !running {
			t.Fatalf("exited after printing %q %d times, want %d", text, got, count)
		}
		return fmt.Errorf("%q was printed %d times, want %d", text, got, count)
	})
}
