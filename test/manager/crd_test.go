package manager_test

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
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
