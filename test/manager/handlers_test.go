package manager_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/jsonnet-controller/jsonnet-controller/internal/testenv"
)

const backupJob = `{apiVersion: 'batch/v1', kind: 'Job', metadata: {generateName: std.extVar('name') + '-'},
	spec: {template: {spec: {restartPolicy: 'Never', containers: [{name: 'c', image: 'backup'}]}}}}`

func TestHandlersRunOnceForEachEvent(t *testing.T) {
	w := run(t, "", files{
		"t/oncreate/a.jsonnet": marker("created"), "t/oncreate/deep/er/b.jsonnet": "[" + marker("created") + ", null]",
		"t/onchange/a.jsonnet": marker("changed"), "t/ondelete/a.jsonnet": marker("deleted"),
	})
	counts := func(when, want string) {
		t.Helper()
		expect(t, when, fmt.Sprint(countNamed(w, configMap, "created-"), countNamed(w, configMap, "changed-"), countNamed(w, configMap, "deleted-")), want)
	}
	w.Render("p", cm("a", "1"), invalid)
	w.AwaitReason("p", "ApplyFailed")
	counts("before the children were applied", "0 0 0")
	w.Render("p", cm("a", "1"), secretOf("s", "stringData: {k: one}"))
	w.AwaitReason("p", "Applied")
	counts("after the first apply", "2 0 0")

	w.Patch(widget, "p", `spec: {unused: true}`)
	w.AwaitReason("p", "Applied")
	w.Delete(secret, "s")
	w.Patch(configMap, "a", `data: {v: drift}`)
	w.AwaitField(configMap, "a", "data v", "1")
	w.Await(secret, "s")
	w.Stop()
	w.Run().AwaitIdle(1)
	counts("after an idle edit, drift and a restart", "2 0 0")

	for i, children := range [][]string{
		{cm("a", "2"), secretOf("s", "stringData: {k: one}")},
		{cm("a", "2"), secretOf("s", "stringData: {k: two}")},
		{cm("a", "1"), secretOf("s", "stringData: {k: one}")},
		{cm("a", "1")},
	} {
		w.Render("p", children...)
		w.AwaitReason("p", "Applied")
		counts("after a change", fmt.Sprint(2, i+1, 0))
	}

	w.Patch(configMap, "a", `metadata: {finalizers: [example.com/hold]}`)
	w.Delete(widget, "p")
	w.AwaitReason("p", "Deleting")
	counts("while a child remains", "2 4 0")
	w.Patch(configMap, "a", `metadata: {finalizers: null}`)
	w.AwaitGone(widget, "p")
	counts("after the deletion", "2 4 1")
	for _, made := range w.List(configMap) {
		expect(t, "references", len(made.GetOwnerReferences()), 0)
	}
}

func TestOnChangeCountsOnlySecretChangesThatAreApplied(t *testing.T) {
	w := run(t, "", files{"t/onchange/a.jsonnet": marker("changed")})
	gated := func(body string) string { return secretOf("s", body, "wait-for=configmap gate", "update=recreate") }
	const first = "immutable: true, stringData: {k: one}"
	w.Create(configMap, "gate", "{}")
	w.Render("p", gated(first), secretOf("t", "stringData: {k: one}"))
	w.AwaitReason("p", "Applied")

	w.Render("p", gated(first), secretOf("t", "stringData: {'not a key': one}"))
	w.AwaitReason("p", "ApplyFailed")
	w.Render("p", gated("immutable: true, stringData: {'not a key': one}"), secretOf("t", "stringData: {k: one}"))
	w.AwaitReason("p", "ApplyFailed")
	w.Delete(configMap, "gate")
	w.Render("p", gated(first), secretOf("t", "stringData: {k: one}"))
	w.AwaitReason("p", "Applied")
	w.AwaitIdle(1)
	w.Render("p", gated("immutable: true, stringData: {k: two}"), secretOf("t", "stringData: {k: one}"))
	w.AwaitReason("p", "Progressing", "gate")
	w.Render("p", gated(first), secretOf("t", "stringData: {k: one}"))
	w.AwaitReason("p", "Applied")
	expect(t, "events after changes that were refused or held, and then undone", countNamed(w, configMap, "changed-"), 0)

	w.Create(configMap, "gate", "{}")
	w.Render("p", gated("immutable: true, stringData: {k: two}"), secretOf("t", "stringData: {k: one}"))
	w.AwaitReason("p", "Applied")
	expect(t, "events after a recreation", countNamed(w, configMap, "changed-"), 1)
}

func TestOnChangeOfASecretSurvivesACrash(t *testing.T) {
	w := run(t, "", files{"t/onchange/a.jsonnet": marker("changed")})
	w.Render("p", secretOf("s", "stringData: {k: one}"))
	w.AwaitReason("p", "Applied")
	w.Proxy.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if request := testenv.Describe(r); !request.IsWrite() || !strings.Contains(request.Path, "/secrets/") {
			next.ServeHTTP(rw, r)
			return
		}
		next.ServeHTTP(httptest.NewRecorder(), r)
		<-r.Context().Done()
	})
	w.Render("p", secretOf("s", "stringData: {k: two}"))
	w.AwaitField(secret, "s", "data k", "dHdv")
	w.Manager.Kill()
	w.Proxy.Intercept(nil)
	w.Run().AwaitReason("p", "Applied")
	expect(t, "events", countNamed(w, configMap, "changed-"), 1)
}

func TestHundredParentsMakeHundredJobs(t *testing.T) {
	w := run(t, "", files{"t/oncreate/job.jsonnet": backupJob})
	var all strings.Builder
	for i := range 100 {
		fmt.Fprintf(&all, "---\n{apiVersion: test.example.com/v1, kind: Widget, metadata: {name: p%d}, spec: {children: [%s]}}\n", i, cm(fmt.Sprint("c", i), "1"))
	}
	w.Kubectl(t, all.String(), "-n", w.NS, "create", "-f", "-")
	w.AwaitIdle(100)
	expect(t, "Jobs", len(w.List(job)), 100)
}

func TestHandlerAddedLaterIsNotRunForOldParents(t *testing.T) {
	w := run(t, "", nil)
	w.Render("old", cm("a", "1"))
	w.AwaitReason("old", "Applied")
	w.Write(files{"t/oncreate/a.jsonnet": marker("created"), "t/onchange/a.jsonnet": marker("changed")})
	w.Manager.WaitFor("Reloaded")
	w.AwaitIdle(1)
	expect(t, "ConfigMaps", len(w.List(configMap)), 1)
	w.Render("old", cm("a", "2"))
	awaitNamed(w, "changed-", 1)
}

func TestFailingOnDeleteHoldsOnlyTheFinalizer(t *testing.T) {
	w := run(t, "", files{"t/ondelete/a.jsonnet": `if 'mended' in std.extVar('spec') then ` + marker("deleted") + ` else error 'broken'`})
	w.Render("p", cm("a", "1"))
	w.AwaitReason("p", "Applied")
	w.Delete(widget, "p")
	w.AwaitReason("p", "RenderFailed", "t/ondelete/a.jsonnet:1: broken")
	expect(t, "the child", w.Get(configMap, "a"), nil)
	w.Patch(widget, "p", `spec: {mended: true}`)
	w.AwaitGone(widget, "p")
	awaitNamed(w, "deleted-", 1)
}

func TestBeforeDeleteHoldsTheChildren(t *testing.T) {
	w := run(t, "", files{"t/beforedelete/backup.jsonnet": backupJob})
	w.Render("p", cm("a", "1"))
	w.AwaitReason("p", "Applied")
	child := w.Get(configMap, "a")
	expect(t, "references", len(child.GetOwnerReferences()), 0)
	w.Delete(widget, "p")
	backup := w.AwaitCount(job, 1)[0].GetName()
	w.AwaitReason("p", "Deleting", backup)
	endJob(w, backup, false)
	w.AwaitReason("p", "ChildFailed", backup)
	w.Delete(job, backup)
	w.AwaitReason("p", "Deleting", backup)
	unchanged(w, child)
	endJob(w, backup, true)
	w.AwaitGone(widget, "p")
	expect(t, "the child", w.Get(configMap, "a"), nil)
	expect(t, "Jobs", len(w.List(job)), 1)
}

func TestBeforeDeleteMustGenerateNames(t *testing.T) {
	w := run(t, "", files{"t/beforedelete/a.jsonnet": `{apiVersion: 'v1', kind: 'ConfigMap', metadata: {name: 'fixed'}}`})
	w.Render("p", cm("a", "1"))
	w.AwaitReason("p", "Applied")
	w.Delete(widget, "p")
	w.AwaitReason("p", "RenderFailed", "generateName")
	w.Patch(widget, "p", suspend)
	w.AwaitGone(widget, "p")
	expect(t, "the child that is left", w.AwaitCount(configMap, 1)[0].GetName(), "a")
}

func TestObjectOfAnOpenEventIsNotMadeAgain(t *testing.T) {
	w := run(t, "", files{"t/oncreate/a.jsonnet": backupJob,
		"t/oncreate/b.jsonnet": `local c = import 'controller.libsonnet'; if 'go' in c.spec then ` + marker("late") + ` else c.pending('later')`})
	w.Render("p", cm("a", "1"))
	w.AwaitReason("p", "Pending", "later")
	w.Delete(job, w.AwaitCount(job, 1)[0].GetName())
	w.Stop()
	w.Patch(widget, "p", `spec: {go: true}`)
	w.Run().AwaitReason("p", "Applied")
	expect(t, "objects made", fmt.Sprint(len(w.List(job)), countNamed(w, configMap, "late-")), "0 1")
}

func TestBeforeDeleteWaitsForAllAndRepeatsNone(t *testing.T) {
	w := run(t, "", files{"t/beforedelete/a.jsonnet": backupJob,
		"t/beforedelete/b.jsonnet": `local c = import 'controller.libsonnet'; if 'go' in c.spec then ` + marker("late") + ` else c.pending('later')`})
	w.Render("p", cm("a", "1"))
	w.AwaitReason("p", "Applied")
	child := w.Get(configMap, "a")
	w.Delete(widget, "p")
	backup := w.AwaitCount(job, 1)[0].GetName()
	endJob(w, backup, true)
	w.AwaitReason("p", "Deleting", "beforedelete is pending: later")
	unchanged(w, child)
	w.Stop()
	w.Delete(job, backup)
	w.Patch(widget, "p", `spec: {go: true}`)
	w.Run().AwaitGone(widget, "p")
	expect(t, "objects made", fmt.Sprint(len(w.List(job)), countNamed(w, configMap, "late-")), "0 1")
}

func TestBrokenOnCreateDoesNotHoldADeletion(t *testing.T) {
	w := run(t, "", files{"t/oncreate/a.jsonnet": `error 'broken'`})
	w.Render("p", cm("a", "1"))
	w.AwaitReason("p", "RenderFailed", "t/oncreate/a.jsonnet:1")
	w.Delete(widget, "p")
	w.AwaitGone(widget, "p")
	expect(t, "the child", w.Get(configMap, "a"), nil)
	w.AwaitEvent("HandlerSkipped", "oncreate could not be finished")
}

func TestDeletionIsNotRepeatedFromALateCache(t *testing.T) {
	w := run(t, "", files{"t/ondelete/a.jsonnet": `{apiVersion: 'v1', kind: 'ConfigMap', metadata: {name: std.extVar('name') + '-gone'}}`})
	const parents = 20
	for i := range parents {
		w.Render(fmt.Sprint("p", i), cm(fmt.Sprint("c", i), "1"))
	}
	w.AwaitIdle(parents)
	w.Kubectl(t, "", "-n", w.NS, "delete", "widgets.test.example.com", "--all", "--timeout=90s")
	w.AwaitIdle(0)
	log := w.Manager.Stderr()
	expect(t, "clean-ups and warnings", fmt.Sprint(strings.Count(log, "Cleaned up"), strings.Count(log, "HandlerSkipped")), fmt.Sprint(parents, 0))
}
