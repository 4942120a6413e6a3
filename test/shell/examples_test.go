package shell_test

import (
	"path/filepath"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/jsonnet-controller/jsonnet-controller/internal/testenv"
)

func TestBashOperatorExample(t *testing.T) {
	s := newSandbox(t)
	const secret = `{apiVersion: v1, kind: Secret, stringData: {user: app, password: example}, metadata: `
	untracked := s.create(secret + `{name: other}}`)
	tracked := s.create(secret + `{name: db, labels: {example.com/track: "true"}}}`)
	shared := s.create(secret + `{name: shared, labels: {example.com/track: "true"}, finalizers: [example.com/theirs]}}`)
	script := filepath.Join(env.Root, "examples", "bash-operator", "track-secrets.sh")
	p := testenv.Start(t, env.Command(t, script, "-n", s.namespace))

	s.awaitField(tracked, "password,user", "metadata", "annotations", "example.com/keys")
	s.awaitField(tracked, "[example.com/track]", "metadata", "finalizers")
	env.Kubectl(t, "", "delete", "secret", "db", "-n", s.namespace, "--timeout=90s")
	p.WaitFor("no longer tracking db")

	s.awaitField(shared, "password,user", "metadata", "annotations", "example.com/keys")
	s.patch(shared, `{metadata: {labels: null}}`)
	s.awaitField(shared, "[example.com/theirs]", "metadata", "finalizers")
	s.requireUnchanged(untracked)
}

func TestWaitForMigrationExample(t *testing.T) {
	s := newSandbox(t)
	env.Kubectl(t, "", "apply", "-n", s.namespace, "-f", filepath.Join(env.Root, "examples", "wait-for-migration", "app.yaml"))
	deployment := &appsv1.Deployment{}
	testenv.Must(t, env.Client.Get(t.Context(), client.ObjectKey{Namespace: s.namespace, Name: "web"}, deployment))

	// With no kubelet, the init container's command runs here, under the pod's account.
	pod := deployment.Spec.Template.Spec
	cmd := env.Command(t, "jsonnet-controller", pod.InitContainers[0].Args...)
	cmd.Env = append(cmd.Env, "KUBECONFIG="+env.ServiceAccount(t, s.namespace, pod.ServiceAccountName))
	for _, variable := range pod.InitContainers[0].Env {
		cmd.Env = append(cmd.Env, variable.Name+"="+variable.Value)
	}
	p := testenv.Start(t, cmd)
	p.WaitFor("Waiting for job migrate...")
	s.setStatus(s.parse(`{apiVersion: batch/v1, kind: Job, metadata: {name: migrate}}`), jobCompleted)
	requireExit(t, p, 0, "job migrate is ready.")
}
