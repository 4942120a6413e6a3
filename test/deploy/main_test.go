// Package deploy_test runs what is shipped, on a real API server with RBAC on: the make targets, the image, the
// archives, the generated RBAC, and managers that share their work.
package deploy_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/jsonnet-controller/jsonnet-controller/internal/devcluster"
	"github.com/jsonnet-controller/jsonnet-controller/internal/testenv"
)

var env testenv.Env

func TestMain(m *testing.M) { testenv.Run(m, &env, nil) }

// workspace runs the checkout's make targets on a copy of config/, and only against the test's control plane.
type workspace struct {
	t                 *testing.T
	dir, config, dist string
	// variables are added to the environment, where make takes them as defaults.
	variables []string
}

func newWorkspace(t *testing.T) *workspace {
	dir := t.TempDir()
	w := &workspace{t: t, dir: dir, config: filepath.Join(dir, "config"), dist: filepath.Join(dir, "dist")}
	testenv.Must(t, os.CopyFS(w.config, os.DirFS(filepath.Join(env.Root, "config"))))
	return w
}

func (w *workspace) command(script string) *exec.Cmd {
	cmd := env.Command(w.t, "bash", "-euc", script)
	cmd.Dir = env.Root
	// MAKEFLAGS would bring in the variables of the make that runs the tests.
	cmd.Env = append(cmd.Env, "MAKEFLAGS=", "IMG=", "KUBECTL=kubectl", "CONFIG="+w.config, "DIST="+w.dist)
	cmd.Env = append(cmd.Env, w.variables...)
	return cmd
}

func (w *workspace) start(script string) *testenv.Process {
	w.t.Helper()
	return testenv.Start(w.t, w.command(script))
}

// build is run for a script that compiles.
func (w *workspace) build(script string) {
	w.t.Helper()
	mustRun(w.t, w.command(script))
}

func (w *workspace) run(script string) string {
	w.t.Helper()
	return succeed(w.t, w.start(script))
}

// use writes a project, and makes it the one that is deployed.
func (w *workspace) use(files map[string]string) {
	testenv.WriteFiles(w.t, filepath.Join(w.dir, "project"), files)
	w.variables = append(w.variables, "WATCHES="+filepath.Join(w.dir, "project", "watches.json"))
}

// documented returns the one shell example of a page that has some text, pointed at the workspace's config/.
func (w *workspace) documented(page, text string) string {
	w.t.Helper()
	return strings.ReplaceAll(example(w.t, page, "sh", text), "config/", w.config+"/")
}

func example(t *testing.T, page, language, text string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(env.Root, "docs", page))
	testenv.Must(t, err)
	var found []string
	for _, block := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(string(content), -1) {
		if strings.Contains(block[1], text) {
			found = append(found, block[1])
		}
	}
	if len(found) != 1 {
		t.Fatalf("docs/%s has %d examples with %q, want one", page, len(found), text)
	}
	return found[0]
}

func succeed(t *testing.T, p *testenv.Process) string {
	t.Helper()
	if code := p.Wait(); code != 0 {
		t.Fatalf("%s: exit code %d", p.Cmd, code)
	}
	return p.Stdout()
}

func refused(t *testing.T, p *testenv.Process, message string) {
	t.Helper()
	if code := p.Wait(); code == 0 || !strings.Contains(p.Stdout()+p.Stderr(), message) {
		t.Fatalf("%s: exit code %d, want a failure that says %q", p.Cmd, code, message)
	}
}

// mustRun has no time limit of its own, since a build with an empty cache takes minutes.
func mustRun(t *testing.T, cmd *exec.Cmd) {
	t.Helper()
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
}

// project writes files to a new directory, and returns the path of its watches file.
func project(t *testing.T, files map[string]string) string {
	dir := t.TempDir()
	testenv.WriteFiles(t, dir, files)
	return filepath.Join(dir, "watches.json")
}

func startManager(t *testing.T, watches string, args ...string) *testenv.Process {
	return testenv.Start(t, env.Command(t, "jsonnet-controller", append([]string{"run", "--watches", watches}, args...)...))
}

// kubectl takes its arguments as one string of words.
func kubectl(t *testing.T, namespace, words string) string {
	t.Helper()
	return env.Kubectl(t, "", append([]string{"--namespace", namespace}, strings.Fields(words)...)...)
}

func apply(t *testing.T, namespace, documents string) {
	t.Helper()
	env.Kubectl(t, documents, "--namespace", namespace, "apply", "--filename", "-")
}

func query(t *testing.T, namespace, what, path string) (string, error) {
	out, err := env.Command(t, "kubectl", append(strings.Fields("get --ignore-not-found "+what), "--namespace", namespace, "--output", "jsonpath="+path)...).CombinedOutput()
	return string(out), err
}

// field returns a JSONPath of some objects, which is empty if there are none.
func field(t *testing.T, namespace, what, path string) string {
	t.Helper()
	out, err := query(t, namespace, what, path)
	if err != nil {
		t.Fatalf("getting %s: %s", what, out)
	}
	return out
}

func await(t *testing.T, namespace, what, path, want string) {
	t.Helper()
	testenv.Eventually(t, func() error {
		if got, err := query(t, namespace, what, path); err != nil || got != want {
			return fmt.Errorf("%s of %s is %q, want %q", path, what, got, want)
		}
		return nil
	})
}

const (
	readyReason = `{.status.conditions[?(@.type=="Ready")].reason}`
	names       = "{.items[*].metadata.name}"
	uids        = "{.items[*].metadata.uid}"
	owned       = " -l jsonnet-controller.io/owner"
)

func fakeWorkloads(t *testing.T, namespace string) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { devcluster.FakeWorkloads(ctx, env.Client, namespace) })
	t.Cleanup(func() {
		cancel()
		running.Wait()
	})
}

// fetch returns 0 and the error's text if nothing answers. It accepts a self-signed certificate.
func fetch(url, token string) (int, string) {
	request, err := http.NewRequest(http.MethodGet, url, nil)
	if err != nil {
		return 0, err.Error()
	}
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	transport := &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(body)
}

// awaitAnswer waits for a status code and a body with all the texts, and returns the body.
func awaitAnswer(t *testing.T, url, token string, want int, texts ...string) (body string) {
	t.Helper()
	testenv.Eventually(t, func() error {
		var code int
		if code, body = fetch(url, token); code != want {
			return fmt.Errorf("%s answers %d, want %d: %.300s", url, code, want, body)
		}
		for _, text := range texts {
			if !strings.Contains(body, text) {
				return fmt.Errorf("%s lacks %q", url, text)
			}
		}
		return nil
	})
	return body
}

// notes is a project whose parents are the ConfigMaps with the label "note". Each has the child NAME-copy, and
// leaves a ConfigMap with the label "event" for each oncreate and onchange.
func notes(namespace string) map[string]string {
	handler := func(event string) string {
		return fmt.Sprintf(`{apiVersion: 'v1', kind: 'ConfigMap', metadata: {generateName: '%s-', labels: {event: '%[1]s'}}}`, event)
	}
	return map[string]string{
		"watches.json": fmt.Sprintf(`[{"resource": "v1/ConfigMap", "directory": "note", "name": "note", "selector": "note", "namespaces": [%q], "children": ["v1/ConfigMap"]}]`, namespace),
		"note/manifest.jsonnet": `{apiVersion: 'v1', kind: 'ConfigMap', metadata: {name: std.extVar('name') + '-copy'},
			data: {text: std.extVar('object').data.text}}`,
		"note/oncreate/record.jsonnet": handler("oncreate"),
		"note/onchange/record.jsonnet": handler("onchange"),
	}
}

// writeNote creates or edits a parent of notes.
func writeNote(t *testing.T, namespace, name, shard, text string) {
	t.Helper()
	apply(t, namespace, fmt.Sprintf(`{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": %q, "labels": {"note": "", "shard": %q}}, "data": {"text": %q}}`, name, shard, text))
}

func awaitCopy(t *testing.T, namespace, name, text string) {
	t.Helper()
	await(t, namespace, "configmap/"+name+"-copy", "{.data.text}", text)
}

func awaitEvents(t *testing.T, namespace, want string) {
	t.Helper()
	await(t, namespace, "configmaps -l event", "{.items[*].metadata.labels.event}", want)
}
