package manager_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/jsonnet-controller/jsonnet-controller/internal/testenv"
)

func TestWavesGateChangesButNotRepairs(t *testing.T) {
	w := run(t, "", nil)
	w.Render("p", jobOf("one", "m:1", "wave=-1"), cm("app", "1"), cm("same", "1"))
	w.AwaitReason("p", "Progressing", "Job $NS/one")
	expect(t, "children of a later wave", len(w.List(configMap)), 0)
	endJob(w, "one", true)
	w.AwaitReason("p", "Applied")

	w.Render("p", jobOf("two", "m:2", "wave=-1"), cm("app", "2"), cm("same", "1"))
	w.AwaitReason("p", "Progressing", "Job $NS/two")
	w.Patch(configMap, "same", `data: {v: drift}`)
	w.AwaitField(configMap, "same", "data v", "1")
	w.Delete(configMap, "same")
	w.Await(configMap, "same")
	expect(t, "the held change", field(w.Get(configMap, "app"), "data v"), "1")
	expect(t, "Jobs before every wave is applied", len(w.List(job)), 2)
	endJob(w, "two", true)
	w.AwaitReason("p", "Applied")
	expect(t, "the change", field(w.Get(configMap, "app"), "data v"), "2")
	expect(t, "the old Job", w.Get(job, "one"), nil)
}

func TestDeletionRunsInReverseWithoutTheTemplate(t *testing.T) {
	w := run(t, "", nil)
	w.Render("p", cm("first", "1", "wave=-1"), cm("last", "1", "wave=1"))
	w.AwaitReason("p", "Applied")
	w.Patch(configMap, "last", `metadata: {finalizers: [example.com/hold]}`)
	w.Patch(widget, "p", `spec: {children: broken}`)
	w.AwaitReason("p", "RenderFailed")
	w.Delete(widget, "p")
	w.AwaitReason("p", "Deleting", "ConfigMap $NS/last")
	expect(t, "the lower wave is being deleted", w.Get(configMap, "first").GetDeletionTimestamp() != nil, false)
	w.Patch(configMap, "last", `metadata: {finalizers: null}`)
	w.AwaitGone(widget, "p")
	expect(t, "children left", len(w.List(configMap)), 0)
}

func TestNamespacesAndCRDsComeFirst(t *testing.T) {
	w := run(t, "", files{"t/manifest.jsonnet": `local ns = std.extVar('namespace'); [
		{apiVersion: ns + '.example.com/v1', kind: 'Part', metadata: {name: 'a', namespace: ns + '-new'}},
		(import 'controller.libsonnet').crd('Part', ns + '.example.com'),
		{apiVersion: 'v1', kind: 'Namespace', metadata: {name: ns + '-new'}},
	]`})
	w.Render("p")
	w.AwaitReason("p", "Applied")
	w.Await(w.NS+".example.com/v1/Part", "$NS-new/a")
}

func TestPendingClaimHoldsNoWave(t *testing.T) {
	w := run(t, "", nil)
	w.Render("p", claimOf("data"), cm("later", "1", "wave=1"))
	w.AwaitReason("p", "Progressing", "PersistentVolumeClaim $NS/data")
	w.Await(configMap, "later")
}

func TestWaitFor(t *testing.T) {
	w := run(t, "", nil)
	w.Render("p", cm("free", "1"), cm("held", "1", "wait-for=job migrate"), cm("later", "1", "wave=1"))
	w.AwaitReason("p", "Progressing", "ConfigMap $NS/held", "job migrate")
	w.Create(job, "migrate", jobOf("migrate", "m:1"))
	w.Nudge("p")
	w.AwaitIdle(1)
	expect(t, "ConfigMaps", len(w.List(configMap)), 1)
	endJob(w, "migrate", true)
	w.AwaitReason("p", "Applied")
	expect(t, "ConfigMaps", len(w.List(configMap)), 3)
}

func TestWaitForASiblingMeansItsNewVersion(t *testing.T) {
	w := run(t, "", nil)
	for version, oldJob := range []string{"none", "still there", "removed"} {
		old := w.Get(configMap, "app")
		if oldJob == "removed" {
			w.Delete(job, "j")
			w.AwaitIdle(1)
		}
		w.Render("p", jobOf("j", fmt.Sprint("m:", version)), cm("app", fmt.Sprint(version), "wait-for=job j"))
		w.AwaitReason("p", "Progressing")
		w.AwaitIdle(1)
		expect(t, "the waiting child, with the old Job "+oldJob, field(w.Get(configMap, "app"), "data v"), field(old, "data v"))
		endJob(w, "j", true)
		w.AwaitReason("p", "Applied")
	}
}

func TestWaitForASelectorMeansTheNewSiblingToo(t *testing.T) {
	w := run(t, "", nil)
	labelled := func(name string) string {
		return strings.Replace(jobOf(name, "m:1"), "metadata: {", "metadata: {labels: {step: migrate}, ", 1)
	}
	w.Render("p", labelled("j1"), cm("app", "1", "wait-for=job -l step=migrate"))
	endJob(w, "j1", true)
	w.AwaitReason("p", "Applied")
	app := w.Get(configMap, "app")
	w.Render("p", labelled("j2"), cm("app", "2", "wait-for=job -l step=migrate"))
	w.AwaitReason("p", "Progressing")
	unchanged(w, app)
	endJob(w, "j2", true)
	w.AwaitReason("p", "Applied")
	expect(t, "the old Job", w.Get(job, "j1"), nil)
}

func TestCompletedJobIsRemembered(t *testing.T) {
	w := run(t, "", nil)
	w.Render("p", jobOf("j", "m:1"), cm("app", "1", "wait-for=job j"))
	// As a TTL of zero would: complete, and gone before the manager has looked.
	endJob(w, "j", true)
	w.Delete(job, "j")
	w.AwaitReason("p", "Applied")
	w.Stop()
	w.Render("p", jobOf("j", "m:1"), cm("app", "2", "wait-for=job j"))
	w.Run().AwaitReason("p", "Applied")
	expect(t, "the Job", w.Get(job, "j"), nil)

	w.Render("p", jobOf("j", "m:2"))
	failed := w.Await(job, "j")
	endJob(w, "j", false)
	w.AwaitReason("p", "ChildFailed", "Job $NS/j", "delete it")
	w.Delete(job, "j")
	w.AwaitReason("p", "Progressing")
	expect(t, "the same Job", w.Await(job, "j").GetUID() == failed.GetUID(), false)
}

func TestUpdatePolicies(t *testing.T) {
	w := run(t, "", nil)
	frozen := func(value string, options ...string) string {
		return strings.Replace(cm("frozen", value, options...), " data:", " immutable: true, data:", 1)
	}
	w.Render("p", cm("once", "1", "update=never"), frozen("1"), jobOf("j", "m:1"))
	w.AwaitReason("p", "Progressing")
	oldJob := w.Get(job, "j")
	w.Patch(configMap, "once", `data: {v: edited}`)

	w.Render("p", cm("once", "2", "update=never"), frozen("2"), jobOf("j", "m:2"))
	w.AwaitReason("p", "ApplyFailed", "ConfigMap $NS/frozen", prefix+"update: recreate")
	expect(t, "the same Job", w.Await(job, "j").GetUID() == oldJob.GetUID(), false)
	expect(t, "update: never", field(w.Get(configMap, "once"), "data v"), "edited")

	w.Render("p", frozen("2", "update=recreate", "prune=false"))
	w.AwaitReason("p", "ApplyFailed", "never deleted or recreated")
	w.Render("p", frozen("2", "update=recreate"))
	w.AwaitReason("p", "Applied")
	expect(t, "value", field(w.Get(configMap, "frozen"), "data v"), "2")
}

func TestNeverUpdatedChildStillFollowsPruneFalse(t *testing.T) {
	w := run(t, "", nil)
	w.Render("p", cm("once", "1", "update=never"))
	w.AwaitReason("p", "Applied")
	w.Render("p", cm("once", "2", "update=never", "prune=false"))
	w.AwaitReason("p", "Applied")
	w.Delete(widget, "p")
	w.AwaitGone(widget, "p")
	expect(t, "value", field(w.Get(configMap, "once"), "data v"), "1")
}

func TestInvalidChangeLeavesTheWorkingObject(t *testing.T) {
	w := run(t, "", nil)
	working := deploymentOf("d", "app:1", "update=recreate")
	w.Render("p", working)
	w.AwaitReason("p", "Progressing")
	before := w.Get(deployment, "d")
	// The selector is immutable, and this one also fails to match the pod template.
	w.Render("p", strings.Replace(working, "matchLabels: {app: a}", "matchLabels: {app: b}", 1))
	w.AwaitReason("p", "ApplyFailed", "left in place")
	unchanged(w, before)
	w.Render("p", strings.ReplaceAll(working, "{app: a}", "{app: b}"))
	w.AwaitField(deployment, "d", "spec selector matchLabels app", "b")
}

func TestAutoscaledReplicasAreOnlyTheStart(t *testing.T) {
	w := run(t, "", nil)
	scaled := func(image string, replicas int) string {
		return strings.Replace(deploymentOf("d", image), "spec: {", fmt.Sprintf("spec: {replicas: %d, ", replicas), 1)
	}
	const autoscaler = `{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: h}, spec: {maxReplicas: 9, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: d}}}`
	step := func(want string, children ...string) {
		t.Helper()
		w.Render("p", children...)
		w.AwaitReason("p", "Progressing")
		expect(t, "replicas", field(w.Get(deployment, "d"), "spec replicas"), want)
	}
	step("3", scaled("app:1", 3), autoscaler)
	step("3", scaled("app:2", 4), autoscaler)
	w.Kubectl(t, "", "-n", w.NS, "scale", "deployment/d", "--replicas=8")
	step("8", scaled("app:3", 4), autoscaler)
	step("4", scaled("app:3", 4))
}

func TestUnreadyChildHoldsNoWorker(t *testing.T) {
	w := run(t, `"concurrency": 1`, nil)
	w.Render("stuck", deploymentOf("d", "never:ready"), cm("a", "1"), cm("later", "1", "wave=1"))
	w.AwaitReason("stuck", "Progressing")
	w.Render("stuck", deploymentOf("d", "never:ready"), cm("a", "2"), cm("later", "1", "wave=1"))
	w.Render("new", cm("b", "1"))
	w.AwaitField(configMap, "a", "data v", "2")
	expect(t, "Ready", field(testenv.Condition(w.AwaitReason("new", "Applied"), "Ready"), "status"), "True")
}
