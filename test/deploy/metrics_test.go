package deploy_test

import (
	"crypto/tls"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"k8s.io/client-go/util/cert"

	"github.com/jsonnet-controller/jsonnet-controller/internal/testenv"
)

func TestMetricsFollowWhatTheManagerDoes(t *testing.T) {
	t.Parallel()
	namespace, address := env.Namespace(t), testenv.FreeAddress(t)
	files := notes(namespace)
	files["note/hook"] = "#!/bin/sh\n! grep -q 'text: refuse' \"$2\"\n"
	watches := project(t, files)
	startManager(t, watches, "--metrics-bind-address", address, "--leader-elect", "--leader-election-namespace", namespace)
	expect := func(samples ...string) string {
		t.Helper()
		for i, sample := range samples {
			samples[i] = "\njsonnet_controller_" + strings.NewReplacer("RESOURCE", `resource="v1/ConfigMap"`, "WATCH", `watch="note"`).Replace(sample)
		}
		return awaitAnswer(t, "http://"+address+"/metrics", "", http.StatusOK, samples...)
	}

	writeNote(t, namespace, "first-note", "", "one")
	expect("watch_up{RESOURCE,WATCH} 1\n", `parents{reason="Applied",RESOURCE,WATCH} 1`+"\n",
		`child_actions_total{action="created",RESOURCE,WATCH} 1`+"\n", "render_duration_seconds_count{RESOURCE,WATCH}",
		`handler_runs_total{event="oncreate",RESOURCE,result="success",WATCH} 1`+"\n", `hook_runs_total{RESOURCE,result="success",WATCH}`)

	kubectl(t, namespace, `patch configmap first-note-copy --patch {"data":{"text":"edited"}}`)
	writeNote(t, namespace, "second-note", "", "refuse")
	expect("drift_repairs_total{RESOURCE,WATCH} 1\n", `parents{reason="HookFailed",RESOURCE,WATCH} 1`+"\n", `hook_runs_total{RESOURCE,result="failure",WATCH}`)

	testenv.WriteFiles(t, filepath.Dir(watches), map[string]string{"note/manifest.jsonnet": "{"})
	expect("last_reload_successful 0\n", `reloads_total{result="failure"} 1`+"\n")
	testenv.WriteFiles(t, filepath.Dir(watches), map[string]string{"note/manifest.jsonnet": "error 'on purpose'"})
	expect("last_reload_successful 1\n", `reloads_total{result="success"} 1`+"\n",
		`parents{reason="RenderFailed",RESOURCE,WATCH} 1`+"\n", `parents{reason="Applied",RESOURCE,WATCH} 0`+"\n")

	kubectl(t, namespace, "delete configmap first-note --timeout=90s")
	body := expect(`parents{reason="RenderFailed",RESOURCE,WATCH} 0`+"\n", `child_actions_total{action="deleted",RESOURCE,WATCH} 1`+"\n")
	if strings.Contains(body, "-note") || strings.Contains(body, namespace) {
		t.Error("a label names an object")
	}

	alerts, err := os.ReadFile(filepath.Join(env.Root, "config", "prometheus", "alerts.yaml"))
	testenv.Must(t, err)
	page, err := os.ReadFile(filepath.Join(env.Root, "docs", "metrics.md"))
	testenv.Must(t, err)
	for _, name := range regexp.MustCompile(`expr: .*\) \((\w+)`).FindAllSubmatch(alerts, -1) {
		if !strings.Contains(body, "# TYPE "+string(name[1])+" ") {
			t.Errorf("an alert uses %s, which is not served", name[1])
		}
	}
	for _, name := range regexp.MustCompile(`# TYPE (jsonnet_controller_\w+)`).FindAllStringSubmatch(body, -1) {
		if !strings.Contains(string(page), "`"+name[1]+"`") {
			t.Errorf("docs/metrics.md lacks %s", name[1])
		}
	}
}

func TestMetricsAreServedWithTheGivenCertificate(t *testing.T) {
	t.Parallel()
	const host = "metrics.example.com"
	certificate, key, err := cert.GenerateSelfSignedCertKey(host, nil, nil)
	testenv.Must(t, err)
	dir, address := t.TempDir(), testenv.FreeAddress(t)
	testenv.WriteFiles(t, dir, map[string]string{"tls.crt": string(certificate), "tls.key": string(key)})
	startManager(t, project(t, notes(env.Namespace(t))), "--metrics-bind-address", address, "--metrics-secure", "--metrics-cert-path", dir)
	awaitAnswer(t, "https://"+address+"/metrics", "", http.StatusUnauthorized)
	roots, err := cert.NewPoolFromBytes(certificate)
	testenv.Must(t, err)
	connection, err := tls.Dial("tcp", address, &tls.Config{RootCAs: roots, ServerName: host})
	testenv.Must(t, err)
	testenv.Must(t, connection.Close())
}
