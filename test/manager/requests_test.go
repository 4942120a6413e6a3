package manager_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/jsonnet-controller/jsonnet-controller/internal/testenv"
)

func TestRequestBudget(t *testing.T) {
	w := run(t, "", nil)
	children := func(name, value string) []string {
		return []string{cm(name, value), deploymentOf(name, "app:1"), `{apiVersion: v1, kind: Service, metadata: {name: ` + name + `}, spec: {clusterIP: None}}`}
	}
	budget := func(what string, most int) {
		t.Helper()
		w.AwaitIdle(2)
		if requests := w.Proxy.Take(nil); len(requests) > most || len(requests) == 0 {
			t.Fatalf("%s took %d requests, want at most %d: %v", what, len(requests), most, requests)
		}
	}
	// The first parent pays for starting the children's watches.
	w.Render("first", children("first", "1")...)
	w.AwaitIdle(1)
	w.Proxy.Take(nil)

	w.Render("p", children("p", "1")...)
	w.AwaitReason("p", "Progressing")
	budget("a new parent", 5)

	w.Render("p", children("p", "2")...)
	w.AwaitReason("p", "Progressing")
	budget("an edit", 2)

	w.Nudge("p")
	w.AwaitIdle(2)
	expect(t, "requests of an idle pass", len(w.Proxy.Take(nil)), 0)
	w.Stop()
	w.Run().AwaitIdle(2)
	noWrites(w, "after a restart")
}

func TestWhatTheServerRewritesCausesNoWrite(t *testing.T) {
	w := run(t, "", files{"t/manifest.jsonnet": `[
		{apiVersion: 'apps/v1', kind: 'Deployment', metadata: {name: 'd', labels: {}, annotations: null, creationTimestamp: null}, status: {}, spec: {
			replicas: null, strategy: {}, selector: {matchLabels: {app: 'a'}, matchExpressions: []},
			template: {metadata: {labels: {app: 'a'}, annotations: {}, creationTimestamp: null}, spec: {
				volumes: [{name: 'v', emptyDir: {}}], initContainers: [], nodeSelector: {}, securityContext: {}, affinity: {nodeAffinity: {}}, tolerations: [], hostNetwork: false,
				containers: [{name: 'c', image: 'a', args: [], command: null, stdin: false, workingDir: '', volumeMounts: [],
					env: [{name: 'E', value: ''}, {name: 'R', valueFrom: {resourceFieldRef: {resource: 'limits.cpu', divisor: '1000m'}}}],
					ports: [{containerPort: 53}, {containerPort: 53, protocol: 'UDP'}],
					resources: {requests: {cpu: 0.5, memory: '1024Mi'}, limits: {}}}]}}}},
		{apiVersion: 'v1', kind: 'Service', metadata: {name: 's', finalizers: []}, spec: {ports: [{port: 80}], selector: {}, externalIPs: []}},
		{apiVersion: 'v1', kind: 'ConfigMap', metadata: {name: 'c', finalizers: ['example.com/a']}, data: {}, binaryData: null},
		{apiVersion: 'v1', kind: 'Secret', metadata: {name: 's'}, stringData: {empty: '', a: 'b'}},
		{apiVersion: 'v1', kind: 'Secret', metadata: {name: 'none'}},
		{apiVersion: 'rbac.authorization.k8s.io/v1', kind: 'Role', metadata: {name: 'r'}, rules: []},
		{apiVersion: 'autoscaling/v1', kind: 'HorizontalPodAutoscaler', metadata: {name: 'h'}, spec: {maxReplicas: 2, targetCPUUtilizationPercentage: 50, scaleTargetRef: {kind: 'Deployment', apiVersion: 'apps/v1', name: 'x'}}},
		{apiVersion: 'test.example.com/v1', kind: 'ClusterWidget', metadata: {name: std.extVar('namespace')}, spec: {a: [], b: {}, c: null, d: {e: {}}, f: 0.1, g: [{}]}},
	]`})
	w.Render("p")
	w.AwaitReason("p", "Progressing")
	w.AwaitIdle(1)
	w.Proxy.Take(nil)
	w.Nudge("p")
	w.AwaitIdle(1)
	noWrites(w, "on a later pass")
	w.Stop()
	w.Run().AwaitIdle(1)
	noWrites(w, "after a restart")
}

func TestIntervalAndSyncAtApplyEverything(t *testing.T) {
	applies := func(w *testenv.World) int {
		return len(w.Proxy.Take(func(r testenv.Request) bool { return r.String() == "PATCH /api/v1/namespaces/"+w.NS+"/configmaps/a" }))
	}
	t.Run("sync-at", func(t *testing.T) {
		w := run(t, "", nil)
		w.Render("p", cm("a", "1"))
		w.AwaitReason("p", "Applied")
		expect(t, "applies", applies(w), 1)
		w.Patch(widget, "p", `metadata: {annotations: {jsonnet-controller.io/sync-at: now}}`)
		w.AwaitField(widget, "p", "status lastHandledSyncAt", "now")
		expect(t, "applies", applies(w), 1)
		w.Stop()
		w.Run().AwaitIdle(1)
		noWrites(w, "after a restart")
	})
	t.Run("interval", func(t *testing.T) {
		w := run(t, `"interval": "200ms"`, nil)
		w.Render("p", cm("a", "1"))
		total := 0
		testenv.Eventually(t, func() error {
			if total += applies(w); total < 4 {
				return errWaiting
			}
			return nil
		})
	})
}

func TestFirstStatusesWaitForTheBacklogsChildren(t *testing.T) {
	t.Parallel()
	w := env.World(t, `"concurrency": 1`, nil)
	const parents = 6
	for i := range parents {
		w.Render(fmt.Sprint("p", i), cm(fmt.Sprint("c", i), "1"))
	}
	w.Run()
	for i := range parents {
		w.AwaitReason(fmt.Sprint("p", i), "Applied")
	}
	writes := w.Proxy.Take(testenv.Request.IsWrite)
	expect(t, "writes", len(writes), 3*parents)
	if first := slices.IndexFunc(writes, func(r testenv.Request) bool { return strings.HasSuffix(r.Path, "/status") }); first < 2*(parents-2) {
		t.Errorf("a status came before most children: %v", writes)
	}
}
