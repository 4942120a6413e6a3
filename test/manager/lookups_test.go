package manager_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/jsonnet-controller/jsonnet-controller/internal/testenv"
)

// reading is a manifest whose one child holds the value of a Jsonnet expression.
func reading(expression string) files {
	return files{"t/manifest.jsonnet": `local c = import 'controller.libsonnet', spec = c.spec;
		{apiVersion: 'v1', kind: 'ConfigMap', metadata: {name: c.name}, data: {v: std.toString(` + expression + `)}}`}
}

func TestLookupsWakeOnlyTheirReaders(t *testing.T) {
	w := run(t, `"reads": ["secrets", "sa"]`, reading(`if 'secret' in spec then (local s = c.get('secrets', spec.secret); if s == null then 'none' else s.type)
		else [a.metadata.name for a in c.list('serviceaccounts', spec.selector)]`))
	w.Create(widget, "getter", `spec: {secret: s}`)
	w.Create(widget, "red", `spec: {selector: {team: red}}`)
	w.Create(widget, "any", `spec: {selector: "team in (red, blue)"}`)
	w.AwaitField(configMap, "getter", "data v", "none")
	renders := func(want float64, change func()) {
		t.Helper()
		w.AwaitIdle(3)
		before := w.Renders()
		change()
		w.AwaitIdle(3)
		expect(t, "renders", w.Renders()-before, want)
	}
	renders(1, func() {
		w.Create(secret, "unrelated", `{}`)
		w.Create(secret, "s", `type: example.com/x`)
		w.AwaitField(configMap, "getter", "data v", "example.com/x")
	})
	renders(1, func() {
		w.Create("v1/ServiceAccount", "unlabelled", `{}`)
		w.Create("v1/ServiceAccount", "b", `metadata: {labels: {team: blue}}`)
		w.AwaitField(configMap, "any", "data v", `["b"]`)
	})
	renders(2, func() {
		w.Create("v1/ServiceAccount", "a", `metadata: {labels: {team: red}}`)
		w.AwaitField(configMap, "any", "data v", `["a", "b"]`)
		w.AwaitField(configMap, "red", "data v", `["a"]`)
	})
	w.Patch("v1/ServiceAccount", "a", `metadata: {labels: null}`)
	w.AwaitField(configMap, "red", "data v", `[ ]`)
	w.Delete(secret, "s")
	w.AwaitField(configMap, "getter", "data v", "none")
}

func TestOnlyTheSecretsAskedForAreFetched(t *testing.T) {
	t.Parallel()
	w := env.World(t, `"reads": ["secrets"]`, reading(`[c.get('secrets', 'one') == null, std.length(c.list('secrets', 'a=b'))]`))
	w.Proxy.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if query := r.URL.Query(); strings.HasSuffix(r.URL.Path, "/secrets") && query.Get("fieldSelector") != "metadata.name=one" && query.Get("labelSelector") != "a=b" {
			t.Errorf("asked for %s", r.URL)
		}
		next.ServeHTTP(rw, r)
	})
	w.Run().Render("p")
	w.AwaitField(configMap, "p", "data v", "[true, 0]")
}

func TestLookupRules(t *testing.T) {
	t.Parallel()
	allowed := env.Namespace(t)
	w := env.World(t, `"reads": ["sa", "ns", "ghosts.example.com"], "readNamespaces": ["`+allowed+`"]`,
		reading(`std.length(c.list(spec.resource, 'a=b', std.get(spec, 'namespace', c.namespace)))`)).Run()
	for name, c := range map[string]struct{ spec, reason, text string }{
		"own":       {"resource: sa", "Applied", ""},
		"allowed":   {"resource: sa, namespace: " + allowed, "Applied", ""},
		"cluster":   {"resource: namespaces", "Applied", ""},
		"unlisted":  {"resource: secrets", "RenderFailed", `add "v1/Secret" to "reads"`},
		"elsewhere": {"resource: sa, namespace: kube-system", "RenderFailed", `add "kube-system" to "readNamespaces"`},
		"all":       {`resource: sa, namespace: "*"`, "RenderFailed", `add "*" to "readNamespaces"`},
		"unserved":  {"resource: ghosts.example.com", "RenderFailed", "is not served"},
	} {
		w.Create(widget, name, "spec: {"+c.spec+"}")
		w.AwaitReason(name, c.reason, c.text)
	}
}

func TestFailedReadIsNotNullAndPrunesNothing(t *testing.T) {
	w := run(t, `"reads": ["secrets"]`, files{"t/manifest.jsonnet": `local c = import 'controller.libsonnet';
		if c.get('secrets', 'source').type != null then c.spec.children`})
	w.Create(secret, "source", `{}`)
	w.Render("p", cm("a", "1"))
	w.AwaitReason("p", "Applied")
	child := w.Get(configMap, "a")
	w.Stop()
	w.Proxy.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/secrets") {
			http.Error(rw, "etcd is unwell", http.StatusInternalServerError)
			return
		}
		next.ServeHTTP(rw, r)
	})
	w.Run().AwaitReason("p", "RenderFailed", "t/manifest.jsonnet:2", "etcd is unwell")
	w.Proxy.Intercept(nil)
	w.AwaitReason("p", "Applied")
	unchanged(w, child)

	w.Delete(secret, "source")
	w.AwaitReason("p", "RenderFailed")
	unchanged(w, child)
	w.Delete(widget, "p")
	w.AwaitGone(widget, "p")
	expect(t, "the child", w.Get(configMap, "a"), nil)
}

func TestPendingAppliesTheRestAndPrunesNothing(t *testing.T) {
	w := run(t, "", files{"t/manifest.jsonnet": `local c = import 'controller.libsonnet';
		[c.spec.children, if 'wait' in c.spec then c.pending('for the moon') + c.wave(1)]`})
	w.Render("p", cm("old", "1"))
	w.AwaitReason("p", "Applied")
	w.Patch(widget, "p", `spec: {wait: true, children: [`+cm("new", "1")+`]}`)
	w.AwaitReason("p", "Pending", "for the moon")
	expect(t, "ConfigMaps", len(w.List(configMap)), 2)
	w.Patch(widget, "p", `spec: {wait: null}`)
	w.AwaitGone(configMap, "old")
}

func TestChildrenLabelsAndStatusAreInputs(t *testing.T) {
	w := run(t, "", files{"t/manifest.jsonnet": `local c = import 'controller.libsonnet', service = c.child('Service', 's'); [
		{apiVersion: 'v1', kind: 'Service', metadata: {name: 's'}, spec: {ports: [{port: 80}]}},
		{apiVersion: 'v1', kind: 'ConfigMap', metadata: c.object.metadata, data: {
			ip: if service != null then service.spec.clusterIP,
			note: std.get(std.get(c.object, 'status', {}), 'note'),
			stranger: std.toString(c.child('Secret', 'stranger')),
		}}]`})
	w.Create(secret, "stranger", `{}`)
	w.Render("p")
	w.AwaitField(configMap, "p", "data ip", field(w.Await(service, "s"), "spec clusterIP"))
	w.PatchStatus(widget, "p", `note: from another writer`)
	w.AwaitField(configMap, "p", "data note", "from another writer")
	w.Patch(widget, "p", `metadata: {labels: {tier: web}}`)
	w.AwaitField(configMap, "p", "metadata labels tier", "web")
	expect(t, "child() of a stranger", field(w.Get(configMap, "p"), "data stranger"), "null")
	w.AwaitIdle(1)
	expect(t, "the parent's marks were copied", w.Get(configMap, "p").GetAnnotations()[inventoryKey], "")
}

func TestUnknownAnnotationPrunesNothing(t *testing.T) {
	w := run(t, "", nil)
	w.Render("p", cm("a", "1"))
	w.AwaitReason("p", "Applied")
	w.Render("p", cm("b", "1", "wvae=1"))
	w.AwaitReason("p", "RenderFailed", "did you mean "+prefix+"wave")
	expect(t, "the one child", w.AwaitCount(configMap, 1)[0].GetName(), "a")
}

func TestOneMoreNamespaceAmongAThousand(t *testing.T) {
	w := env.World(t, "", files{"watches.json": fmt.Sprintf(`[{"resource": "v1/Secret", "directory": %q, "selector": "sync=$NS", "reads": ["namespaces"]}]`, env.Root+"/examples/secret-sync")})
	add := func(i int) error {
		return w.Client.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("%s-%d", w.NS, i), Labels: map[string]string{"copy": w.NS}}})
	}
	var group errgroup.Group
	group.SetLimit(8)
	for i := range 1000 {
		group.Go(func() error { return add(i) })
	}
	testenv.Must(t, group.Wait())
	w.Create(secret, "s", `{metadata: {labels: {sync: $NS}, annotations: {example.com/sync-to: copy=$NS}}, stringData: {k: v}}`)
	// The race detector makes a render ten times slower.
	w.Run("--render-timeout=2m").AwaitIdle(1)
	expect(t, "writes of the copies and the inventory", len(w.Proxy.Take(testenv.Request.IsWrite)), 1001)

	testenv.Must(t, add(1000))
	w.AwaitField(secret, "$NS-1000/s", "data k", "dg==")
	w.AwaitIdle(1)
	expect(t, "requests", fmt.Sprint(w.Proxy.Take(nil)), strings.ReplaceAll("[PATCH /api/v1/namespaces/NS/secrets/s PATCH /api/v1/namespaces/NS-1000/secrets/s]", "NS", w.NS))
}

func TestNothingIsPrunedByARenderThatItsOwnPassOutdated(t *testing.T) {
	w := run(t, "", files{"t/manifest.jsonnet": `local c = import 'controller.libsonnet', from = c.child('ConfigMap', c.spec.from);
		[` + strings.Replace(valued("from", "c.spec.from"), "'from'", "c.spec.from", 1) + `, if from != null then ` + valued("copy", "from.data.v") + `]`})
	w.Create(widget, "p", `spec: {from: one}`)
	first := w.Await(configMap, "copy")
	w.Patch(widget, "p", `spec: {from: two}`)
	w.AwaitReason("p", "Applied")
	expect(t, "the child that was dropped", w.Get(configMap, "one"), nil)
	w.AwaitField(configMap, "copy", "data v", "two")
	expect(t, "UID", w.Get(configMap, "copy").GetUID(), first.GetUID())
}
