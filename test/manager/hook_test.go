package manager_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jsonnet-controller/jsonnet-controller/internal/testenv"
)

// hookOf logs each call, and notices if two overlap.
func hookOf(body string) string {
	return "#!/usr/bin/env bash\nmkdir ../running || echo overlap >> ../calls\ntrap 'rmdir ../running' EXIT\necho $1 >> ../calls\n" + body + "\n"
}

func calls(w *testenv.World) []string {
	data, _ := os.ReadFile(filepath.Join(w.Dir, "calls"))
	return strings.Fields(string(data))
}

func TestHookAloneKeepsItsOwnFinalizer(t *testing.T) {
	w := run(t, "", files{"t/manifest.jsonnet": "", "watches.json": `[{"resource": "widgets", "directory": "t", "namespaces": ["$NS"]}]`, "t/hook": hookOf(`
		if [[ $1 == Delete ]]; then sed -i '/finalizers:/d; /example.com.mine/d' "$2"
		elif ! grep -q mine "$2"; then
			sed -i 's|^metadata:|&\n  finalizers: [example.com/mine]|; /remove: me/d' "$2"
			echo 'status: {seen: true}' >> "$2"
		fi`)})
	w.Create(widget, "p", `spec: {remove: me, keep: me}`)
	w.AwaitField(widget, "p", "status seen", "true")
	testenv.Eventually(t, func() error {
		if len(calls(w)) < 2 {
			return errWaiting
		}
		return nil
	})
	parent := w.Get(widget, "p")
	expect(t, "parent", fmt.Sprint(parent.GetFinalizers(), parent.GetAnnotations(), field(parent, "spec")), "[example.com/mine] map[]map[keep:me]")
	expect(t, "writes", len(w.Proxy.Take(testenv.Request.IsWrite)), 2)
	w.Delete(widget, "p")
	w.AwaitGone(widget, "p")
	expect(t, "calls", fmt.Sprint(calls(w)), "[Apply Apply Delete]")
}

func TestHookBesideAManifest(t *testing.T) {
	w := run(t, "", files{"t/hook": hookOf(`grep -q "refuse: $1" "$2" && exit 3; sed -i 's/v: raw/v: cooked/' "$2"`)})
	w.Render("p", cm("a", "raw"))
	w.AwaitReason("p", "Applied")
	expect(t, "the render follows the hook", field(w.Get(configMap, "a"), "data v"), "cooked")
	w.AwaitIdle(1)
	w.Delete(configMap, "a")
	w.Await(configMap, "a")
	expect(t, "calls, none of them for our own writes or a child's drift", len(calls(w)), 2)

	w.Patch(widget, "p", `spec: {refuse: Apply, children: []}`)
	w.AwaitReason("p", "HookFailed", "t/hook", "3")
	w.Patch(widget, "p", `spec: {refuse: Delete, children: [`+cm("a", "cooked")+`]}`)
	w.AwaitReason("p", "Applied")
	child := w.Get(configMap, "a")
	w.Delete(widget, "p")
	w.AwaitReason("p", "HookFailed")
	unchanged(w, child)
	w.Patch(widget, "p", `spec: {refuse: null}`)
	w.AwaitGone(widget, "p")
	expect(t, "the child", w.Get(configMap, "a"), nil)
}

func TestHookAsksForItsNextCallAndNeverOverlaps(t *testing.T) {
	w := run(t, "", files{"t/hook": hookOf(`echo 100ms > "$3"`)})
	w.Render("p")
	for i := range 10 {
		w.Patch(widget, "p", fmt.Sprint("spec: {n: ", i, "}"))
	}
	w.AwaitReason("p", "Applied")
	w.Proxy.Take(nil)
	from := len(calls(w))
	testenv.Eventually(t, func() error {
		if len(calls(w)) < from+3 {
			return errWaiting
		}
		return nil
	})
	noWrites(w, "for a hook that changes nothing")
	expect(t, "calls overlapped", strings.Contains(fmt.Sprint(calls(w)), "overlap"), false)
}

func TestHangingHookIsBoundByTheTimeout(t *testing.T) {
	w := run(t, `"timeout": "3s"`, files{"t/hook": "#!/usr/bin/env bash\nif grep -q hang \"$2\"; then sleep 1000; fi\n"})
	w.Create(widget, "p", `spec: {hang: true}`)
	w.Render("q", cm("a", "1"))
	w.AwaitReason("q", "Applied")
	w.AwaitReason("p", "HookFailed", `"timeout" of 3s`)
}
