package manager_test

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/jsonnet-controller/jsonnet-controller/internal/testenv"
)

func TestSchemaHelpersOnTheServer(t *testing.T) {
	w := run(t, "", files{"watches.json": `[{"resource": "px.$NS.example.com", "directory": "t"}]`, "t/manifest.jsonnet": "null",
		"t/crd.jsonnet": `local c = import 'controller.libsonnet', s = c.schema;
		c.crd('Proxy', '$NS.example.com', shortNames=['px'], columns={Size: {type: 'integer', jsonPath: '.spec.size'}}, spec={
			image: s.string(required=true, pattern='^[a-z]+$', maxLength=5), size: s.integer(default=2, min=1, max=3), ratio: s.number(min=0.5),
			tls: s.object({enabled: s.boolean(default=false)}), tier: s.enum(['a', 'b'], default='a'), level: s.enum([1, 2]),
			disk: s.quantity(), ports: s.array(s.object({port: s.integer(required=true)}), maxItems=1), env: s.map(s.string()), extra: s.any(),
		})`})
	kind := w.NS + ".example.com/v1/Proxy"
	made := w.Create(kind, "p", `spec: {image: a, disk: 1Gi, env: {k: v}, extra: [{any: 1}], level: 2}`)
	expect(t, "defaults", field(made, "spec"), "map[disk:1Gi env:map[k:v] extra:[map[any:1]] image:a level:2 size:2 tier:a tls:map[enabled:false]]")
	w.AwaitReasonOf(kind, "p", "Applied")
	table := strings.Fields(w.Kubectl(t, "", "-n", w.NS, "get", "proxies."+w.NS+".example.com"))
	expect(t, "columns", strings.Join(table[:9], " "), "NAME READY REASON SIZE AGE p True Applied 2")
	for spec, complaint := range map[string]string{
		"null": "spec: Required", "{}": "spec.image: Required", "{image: A}": "should match", "{image: a, size: 4}": "less than or equal to 3", "{image: a, ratio: 0.1}": "spec.ratio",
		"{image: a, tier: c}": "Unsupported value", "{image: a, disk: lots}": "spec.disk", "{image: a, ports: [{}]}": "port: Required", "{image: a, env: {k: 1}}": "spec.env.k",
	} {
		err := w.Client.Create(t.Context(), &unstructured.Unstructured{Object: w.Parse(`{apiVersion: $NS.example.com/v1, kind: Proxy, metadata: {name: bad, namespace: $NS}, spec: ` + spec + `}`)})
		if err == nil || !strings.Contains(err.Error(), complaint) {
			t.Errorf("%s: got %v, want %q", spec, err, complaint)
		}
	}
}

func gadgetCRD(fields string) string {
	return `local c = import 'controller.libsonnet', s = c.schema; c.crd('Gadget', '$NS.example.com', ` + fields + `)`
}

const (
	gadgets      = `{"resource": "gadgets.$NS.example.com", "directory": "t"}`
	plainGadget  = `spec={size: s.integer()}`
	exposeGadget = `spec={size: s.integer(), expose: s.boolean(default=true)}`
)

// ifExposed drops its child unless the parent has the default of exposeGadget.
var ifExposed = `if std.get(std.extVar('spec'), 'expose', false) then ` + valued("a", "'exposed'")

// runGadget starts with one parent, which has the child "a".
func runGadget(t *testing.T, more files) (w *testenv.World, kind string) {
	all := files{"watches.json": "[" + gadgets + "]", "t/crd.jsonnet": gadgetCRD(plainGadget), "t/manifest.jsonnet": valued("a", "'1'")}
	maps.Copy(all, more)
	w = run(t, "", all)
	kind = w.NS + ".example.com/v1/Gadget"
	w.Create(kind, "p", `spec: {size: 1}`)
	w.AwaitReasonOf(kind, "p", "Applied")
	return w, kind
}

// saveTogether swaps the directory at once, so that no reload can see half of the edit.
func saveTogether(w *testenv.World, crd, manifest string) {
	dir := w.T.TempDir()
	testenv.WriteFiles(w.T, dir, files{"crd.jsonnet": strings.ReplaceAll(crd, "$NS", w.NS), "manifest.jsonnet": manifest})
	link := filepath.Join(w.Dir, "t")
	testenv.Must(w.T, errors.Join(os.Symlink(dir, link+".new"), os.RemoveAll(link), os.Rename(link+".new", link)))
}

func TestEditThatBreaksTheCRDFileChangesNothing(t *testing.T) {
	w, kind := runGadget(t, nil)
	child := w.Get(configMap, "a")
	for fields, report := range map[string]string{
		`spec={expose: s.bool(default=true)}`:      "does not exist: bool",
		`spec={expose: s.boolean(default='true')}`: "must be of type boolean",
		`spec={expose: s.boolean() {nope: 1}}`:     "field not declared in schema",
	} {
		saveTogether(w, gadgetCRD(fields), ifExposed)
		w.Manager.WaitFor(report)
		w.Patch(kind, "p", `spec: {size: `+fmt.Sprint(len(fields))+`}`)
		w.AwaitReasonOf(kind, "p", "Applied")
		unchanged(w, child)
		expect(t, "the reload gauge", w.Metrics().Sum("jsonnet_controller_last_reload_successful"), 0)
	}

	// At a start there is no last good version.
	w.Stop()
	saveTogether(w, gadgetCRD(`spec={expose: s.bool(default=true)}`), ifExposed)
	w.Run().AwaitReasonOf(kind, "p", "RenderFailed", "t/crd.jsonnet:1")
	unchanged(w, child)
	saveTogether(w, gadgetCRD(exposeGadget), ifExposed)
	w.AwaitField(configMap, "a", "data v", "exposed")
	expect(t, "the child", w.Get(configMap, "a").GetUID(), child.GetUID())
}

func TestTemplateHasItsCRDsDefaultsBeforeTheServerDoes(t *testing.T) {
	w, _ := runGadget(t, files{"watches.json": `[{"resource": "gadgets.$NS.example.com", "directory": "t", "reads": ["gadgets.$NS.example.com"]}]`})
	child := w.Get(configMap, "a")
	w.Proxy.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.Contains(r.URL.Path, "/customresourcedefinitions/") {
			rw.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		next.ServeHTTP(rw, r)
	})
	saveTogether(w, gadgetCRD(exposeGadget), ifExposed)
	w.AwaitField(configMap, "a", "data v", "exposed")
	expect(t, "the child", w.Get(configMap, "a").GetUID(), child.GetUID())

	saveTogether(w, gadgetCRD(exposeGadget), `local c = import 'controller.libsonnet';
		[`+valued("a", "'looked up'")+` for peer in c.list('gadgets.`+w.NS+`.example.com') if std.get(peer.spec, 'expose', false)]`)
	w.AwaitField(configMap, "a", "data v", "looked up")
	expect(t, "the child", w.Get(configMap, "a").GetUID(), child.GetUID())
	w.Proxy.Intercept(nil)
	w.AwaitField(w.NS+".example.com/v1/Gadget", "p", "spec expose", "true")
}

func TestNewDefaultReachesAnotherWatchOfTheResource(t *testing.T) {
	w, _ := runGadget(t, files{"watches.json": "[" + gadgets + `, {"resource": "gadgets.$NS.example.com", "directory": "u", "name": "other"}]`,
		"u/manifest.jsonnet": valued("b", `std.toString(std.get(std.extVar('spec'), 'expose'))`)})
	w.AwaitField(configMap, "b", "data v", "null")
	w.Write(files{"t/crd.jsonnet": gadgetCRD(exposeGadget)})
	w.AwaitField(configMap, "b", "data v", "true")

	w.Write(files{"u/crd.jsonnet": gadgetCRD(plainGadget), "watches.json": "[" + gadgets + `, {"resource": "gadgets.$NS.example.com", "directory": "u", "name": "other", "status": false}]`})
	w.Manager.WaitFor("is defined differently in t/crd.jsonnet")
	w.AwaitField(w.NS+".example.com/v1/Gadget", "p", "spec expose", "true")
}

func TestCRDThatSomeoneElseChangesIsFollowed(t *testing.T) {
	t.Parallel()
	w := env.World(t, "", files{"watches.json": `[{"resource": "gadgets.$NS.example.com", "directory": "t"}]`,
		"t/manifest.jsonnet": valued("a", `std.get(std.extVar('spec'), 'colour', 'none')`), "t/status.jsonnet": `{late: 'here'}`})
	definition := testenv.CRD(w.NS+".example.com", "Gadget", "Namespaced", true)
	testenv.Must(t, env.InstallCRDs(definition))
	setSchema := func(spec, status string) {
		w.Patch(crdKind, "/"+definition.Name, fmt.Sprintf(`spec: {versions: [{name: v1, served: true, storage: true, subresources: {status: {}},
			schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {%s}}, status: {type: object, properties: {%s
				observedGeneration: {type: integer}, conditions: {type: array, items: {type: object, x-kubernetes-preserve-unknown-fields: true}}}}}}}}]}`, spec, status))
	}
	setSchema("", "")
	kind := w.NS + ".example.com/v1/Gadget"
	w.Run().Create(kind, "p", `spec: {}`)
	w.AwaitField(configMap, "a", "data v", "none")
	w.AwaitEvent("StatusFieldDropped", "status.late")
	setSchema("", "late: {type: string},")
	w.AwaitField(kind, "p", "status late", "here")
	setSchema("colour: {type: string, default: red}", "late: {type: string},")
	w.AwaitField(configMap, "a", "data v", "red")
}
