package chaos_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/jsonnet-controller/jsonnet-controller/internal/procstat"
	"github.com/jsonnet-controller/jsonnet-controller/internal/testenv"
)

const runaways = `
local spec = std.extVar('spec');
local child(name) = {apiVersion: 'v1', kind: 'ConfigMap', metadata: {name: name}};
local spin(n) = if n == 0 then 1 else spin(n - 1) + spin(n - 1);
local recurse(n) = 1 + recurse(n + 1);
local double(text, n) = if n == 0 then text else double(std.join('', [text, text]), n - 1) tailstrict;
{
	healthy: child(std.extVar('name')),
	spin: spin(100),
	recurse: recurse(0),
	grow: std.length(double('x', 34)),
	leap: std.length(std.range(1, 1e9)),
	many: [child('c' + i) for i in std.range(1, 100000)],
}[spec.does]`

func TestRunawayTemplatesStallOnlyThemselves(t *testing.T) {
	if !procstat.Available() {
		testenv.Skip(t, "needs Linux's /proc to measure memory")
	}
	w := env.World(t, "", map[string]string{"t/manifest.jsonnet": runaways})
	w.Program = env.PlainBinary(t)
	w.Run("--render-timeout", size("3s", "10s"))
	peak := procstat.PeakMemory(w.Manager.Cmd.Process.Pid, 10*time.Millisecond)
	// Whether time or memory runs out first depends on the machine.
	kinds := []struct{ does, complaint string }{{"spin", "killed after"}, {"recurse", "max stack frames"}, {"grow", "killed"}, {"leap", "killed"}, {"many", "t/manifest.jsonnet: the "}}
	const hostile = 20
	for i := range hostile {
		w.Create(testenv.Widget, fmt.Sprint("hostile", i), "spec: {does: "+kinds[i%len(kinds)].does+"}")
	}
	refused := func() float64 { return w.Metrics().Sum("jsonnet_controller_parents", `reason="RenderFailed"`) }
	healthy := 0
	for ; refused() < hostile && healthy < 5; healthy++ {
		name := fmt.Sprint("healthy", healthy)
		w.Create(testenv.Widget, name, "spec: {does: healthy}")
		w.AwaitReason(name, "Applied")
	}
	if refused() == hostile {
		t.Errorf("the %d healthy parents only got through once all the runaways were dealt with", healthy)
	}
	for i := range hostile {
		w.AwaitReason(fmt.Sprint("hostile", i), "RenderFailed", kinds[i%len(kinds)].complaint)
	}
	w.Patch(testenv.Widget, "hostile0", "spec: {does: healthy}")
	w.AwaitReason("hostile0", "Applied")
	w.Delete(testenv.Widget, "hostile2")
	w.AwaitGone(testenv.Widget, "hostile2")
	if children := len(w.List(configMap)); children != healthy+1 {
		t.Errorf("there are %d children, want %d", children, healthy+1)
	}
	mib := peak()
	if t.Logf("peak memory of the manager and its workers: %.0f MiB", mib); mib >= 1024 {
		t.Error("that is over 1 GiB")
	}
}
