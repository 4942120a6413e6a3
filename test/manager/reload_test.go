package manager_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/jsonnet-controller/jsonnet-controller/internal/testenv"
)

func valued(name, expression string) string {
	return fmt.Sprintf(`{apiVersion: 'v1', kind: 'ConfigMap', metadata: {name: '%s'}, data: {v: %s}}`, name, expression)
}

func TestEditsTakeEffectAndBrokenOnesDoNot(t *testing.T) {
	const first = `{"resource": "widgets", "directory": "t", "namespaces": ["$NS"], "status": true}`
	const second = `{"resource": "widgets", "directory": "u", "namespaces": ["$NS"], "name": "second"}`
	w := run(t, "", files{"watches.json": "[" + first + "]", "lib/v.libsonnet": "'1'",
		"t/manifest.jsonnet": valued("a", "import 'v.libsonnet'"), "u/manifest.jsonnet": valued("b", "'1'")})
	w.Render("p")
	w.AwaitField(configMap, "a", "data v", "1")
	w.Write(files{"watches.json": "[" + first + "," + second + "]"})
	other := w.Await(configMap, "b")

	w.AwaitIdle(2)
	before := w.Metrics().Sum("jsonnet_controller_render_duration_seconds_count", `watch="second"`)
	w.Write(files{"lib/v.libsonnet": "'2'"})
	w.AwaitField(configMap, "a", "data v", "2")
	w.AwaitIdle(2)
	expect(t, "renders of the watch that does not import it", w.Metrics().Sum("jsonnet_controller_render_duration_seconds_count", `watch="second"`), before)

	child := w.Get(configMap, "a")
	for _, broken := range []struct{ file, content, report string }{
		{"lib/v.libsonnet", "'3", "lib/v.libsonnet:1"},
		{"t/manifest.jsonnet", "", "t/manifest.jsonnet:1"},
		{"t/manifest.jsonnet", "import 'missing.libsonnet'", "missing.libsonnet"},
		{"watches.json", "[" + first, "watches.json:"},
	} {
		w.Write(files{broken.file: broken.content})
		w.Manager.WaitFor(broken.report)
		w.Nudge("p")
		w.AwaitIdle(2)
		w.AwaitReason("p", "Applied")
		unchanged(w, child)
	}
	expect(t, "the reload gauge", w.Metrics().Sum("jsonnet_controller_last_reload_successful"), 0)

	w.Write(files{"watches.json": "[" + first + "]", "t/manifest.jsonnet": valued("a", "'4'")})
	w.AwaitField(configMap, "a", "data v", "4")
	w.Manager.WaitFor("jsonnet-controller release widgets --name second")
	unchanged(w, other)
	expect(t, "the reload gauge", w.Metrics().Sum("jsonnet_controller_last_reload_successful"), 1)
}

func TestConfigMapVolumeSwap(t *testing.T) {
	t.Parallel()
	w := env.World(t, "", files{"watches.json": "", "t/manifest.jsonnet": ""})
	link := func(target, name string) { testenv.Must(t, os.Symlink(target, filepath.Join(w.Dir, name))) }
	swap := func(version string) {
		w.Write(files{
			"..v" + version + "/watches.json":       `[{"resource": "widgets", "directory": "t", "namespaces": ["$NS"]}]`,
			"..v" + version + "/t/manifest.jsonnet": valued("a", "import 'v.libsonnet'"),
			"..v" + version + "/lib/v.libsonnet":    "'" + version + "'",
		})
		link("..v"+version, "..data_tmp")
		testenv.Must(t, os.Rename(filepath.Join(w.Dir, "..data_tmp"), filepath.Join(w.Dir, "..data")))
	}
	swap("1")
	for _, name := range []string{"watches.json", "t", "lib"} {
		link("..data/"+name, name)
	}
	w.Run().Render("p")
	w.AwaitField(configMap, "a", "data v", "1")
	swap("2")
	testenv.Must(t, os.RemoveAll(filepath.Join(w.Dir, "..v1")))
	w.AwaitField(configMap, "a", "data v", "2")
}

func TestRepeatedReloadsLeakNothing(t *testing.T) {
	t.Parallel()
	version := func(i int) files {
		return files{
			"watches.json":       fmt.Sprintf(`[{"resource": "widgets", "directory": "t", "namespaces": ["$NS"], "reads": ["secrets"], "timeout": "%dm"}]`, i+1),
			"t/manifest.jsonnet": valued("a", fmt.Sprintf(`'%d' + std.toString((import 'controller.libsonnet').get('secrets', 's%d'))`, i, i)),
		}
	}
	w := env.World(t, "", version(0))
	var watches atomic.Int64
	w.Proxy.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if testenv.Describe(r).Watch {
			watches.Add(1)
			defer watches.Add(-1)
		}
		next.ServeHTTP(rw, r)
	})
	w.Run().Render("p")
	w.AwaitIdle(1)
	goroutines := w.Metrics().Sum("go_goroutines")
	const rounds = 12
	for i := 1; i <= rounds; i++ {
		w.Write(version(i))
		w.AwaitField(configMap, "a", "data v", fmt.Sprint(i, "null"))
	}
	testenv.Eventually(t, func() error {
		// Idle connections have goroutines too, but not one for every round.
		if now := w.Metrics().Sum("go_goroutines"); watches.Load() != 3 || now >= goroutines+rounds {
			return fmt.Errorf("%d watches are open, want 3; goroutines went from %v to %v", watches.Load(), goroutines, now)
		}
		return nil
	})
}

func TestEditOvertakesAReload(t *testing.T) {
	template := func(version string) files {
		return files{"t/manifest.jsonnet": `{apiVersion: 'v1', kind: 'ConfigMap', metadata: {name: std.extVar('name')}, data: {v: '` + version + `'}}`}
	}
	w := run(t, `"concurrency": 1`, template("1"))
	const parents = 20
	for i := range parents {
		w.Render(fmt.Sprintf("p%02d", i))
	}
	w.AwaitIdle(parents)
	w.Proxy.Take(nil)
	reached, proceed := make(chan struct{}), make(chan struct{})
	w.Proxy.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodPatch && strings.HasSuffix(r.URL.Path, "/configmaps/p00") {
			close(reached)
			<-proceed
		}
		next.ServeHTTP(rw, r)
	})
	w.Write(template("2"))
	<-reached
	w.Patch(widget, "p19", `spec: {edited: true}`)
	testenv.Eventually(t, func() error {
		if w.Metrics().Sum("workqueue_depth", `priority="10"`) != 1 {
			return errWaiting
		}
		return nil
	})
	close(proceed)
	w.AwaitIdle(parents)
	applies := w.Proxy.Take(func(r testenv.Request) bool { return r.IsWrite() && strings.Contains(r.Path, "/configmaps/") })
	expect(t, "applies", len(applies), parents)
	expect(t, "the second to be applied", filepath.Base(applies[1].Path), "p19")
}

func TestManifestThatIsRemovedBesideAHookIsReported(t *testing.T) {
	w := run(t, "", files{"t/hook": "#!/bin/sh\n"})
	w.Render("p", cm("a", "1"))
	w.AwaitReason("p", "Applied")
	child := w.Get(configMap, "a")
	testenv.Must(t, os.Remove(filepath.Join(w.Dir, "t", "manifest.jsonnet")))
	w.AwaitReason("p", "RenderFailed", "has no manifest.jsonnet", "release")
	unchanged(w, child)

	// The last good version stays, but a hook is run from the disk.
	testenv.Must(t, os.Remove(filepath.Join(w.Dir, "t", "hook")))
	w.Patch(widget, "p", `spec: {edited: true}`)
	w.AwaitReason("p", "HookFailed", "removed or renamed")
	w.Write(files{"t/manifest.jsonnet": "[]"})
	w.AwaitGone(configMap, "a")
}

func TestRespeltWatchIsNotCalledRemoved(t *testing.T) {
	w := run(t, "", nil)
	w.Render("p", cm("a", "1"))
	w.AwaitReason("p", "Applied")
	w.Write(files{"watches.json": `[{"resource": "test.example.com/v1/Widget", "directory": "t", "namespaces": ["$NS"], "status": true}]`})
	w.Manager.WaitFor(`"resource":"test.example.com/v1/Widget"`)
	expect(t, "advice to release", strings.Contains(w.Manager.Stderr(), "release"), false)
}
