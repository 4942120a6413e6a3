package manager_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/jsonnet-controller/jsonnet-controller/internal/testenv"
)

func TestTemplateThatFeedsOnItsStatusIsSlowed(t *testing.T) {
	w := run(t, "", files{"t/status.jsonnet": `local c = import 'controller.libsonnet';
		{n: if 'calm' in c.spec then 0 else std.get(std.get(c.object, 'status', {}), 'n', 0) + 1}`})
	w.Render("p")
	w.AwaitEvent("Slowed", "feeds on its own output")
	w.AwaitIdle(1)
	expect(t, "writes stay near the burst", len(w.Proxy.Take(testenv.Request.IsWrite)) < 60, true)
	w.Patch(widget, "p", `spec: {calm: true}`)
	w.AwaitField(widget, "p", "status n", "0")
}

func TestFightWithAnotherControllerIsSlowed(t *testing.T) {
	w := run(t, "", nil)
	w.Render("p", cm("a", "ours"))
	w.AwaitReason("p", "Applied")
	// The rival undoes each repair as soon as it is made.
	w.Proxy.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		next.ServeHTTP(rw, r)
		if r.Method == http.MethodPatch && strings.HasSuffix(r.URL.Path, "/configmaps/a") && t.Context().Err() == nil {
			w.Patch(configMap, "a", `data: {v: theirs}`)
		}
	})
	w.Patch(configMap, "a", `data: {v: theirs}`)
	w.AwaitEvent("Slowed", "another controller")
	w.Proxy.Intercept(nil)
	expect(t, "repairs stay near the burst", w.Metrics().Sum("jsonnet_controller_drift_repairs_total") < 60, true)
	w.AwaitField(configMap, "a", "data v", "ours")
}
