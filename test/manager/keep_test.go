package manager_test

import (
	"strings"
	"testing"
)

func TestPruneFalseProtectsAChildThatIsNotApplied(t *testing.T) {
	w := run(t, "", nil)
	w.Render("p", cm("held", "1", "wave=1"), claimOf("refused"), claimOf("scratch", "wave=1", "prune=true"))
	w.Await(claim, "scratch")
	w.Render("p", cm("held", "1", "wave=1", "prune=false"), strings.Replace(claimOf("refused", "prune=false"), "ReadWriteOnce", "ReadWriteMany", 1), claimOf("scratch", "wave=1"))
	w.AwaitReason("p", "ApplyFailed", "never deleted")
	w.Render("p")
	w.AwaitReason("p", "Applied", "PersistentVolumeClaim $NS/scratch")
	w.Await(configMap, "held")
	for _, kept := range w.AwaitCount(claim, 2) {
		expect(t, kept.GetName()+" is being deleted", kept.GetDeletionTimestamp() != nil, false)
	}
}

func TestPruneFalseThatWasHeldCanBeTakenBack(t *testing.T) {
	w := run(t, "", nil)
	w.Render("p", cm("a", "1", "wave=1"))
	w.AwaitReason("p", "Applied")
	w.Render("p", jobOf("j", "m:1"), cm("a", "1", "wave=1", "prune=false"))
	w.AwaitField(configMap, "a", "metadata annotations "+prefix+"prune", "false")
	w.Render("p", cm("a", "2", "wave=1"))
	w.AwaitReason("p", "Applied")
	w.Render("p")
	w.AwaitGone(configMap, "a")
}

func TestPruneFalseSetByHandBeatsTheTemplate(t *testing.T) {
	w := run(t, "", nil)
	w.Render("p", cm("a", "1", "prune=true"))
	w.AwaitReason("p", "Applied")
	w.Patch(configMap, "a", `metadata: {annotations: {jsonnet-controller.io/prune: "false"}}`)
	w.Render("p", cm("a", "2", "prune=true"))
	w.AwaitReason("p", "Applied")
	w.Render("p")
	w.AwaitReason("p", "Applied")
	expect(t, "value", field(w.Get(configMap, "a"), "data v"), "2")
}

func TestNamespaceOutlivesAChildThatWasLetGoEarlier(t *testing.T) {
	w := run(t, "", nil)
	namespace := `{apiVersion: v1, kind: Namespace, ` + meta("$NS-inner", "prune=true") + `}`
	w.Render("p", namespace, cm("$NS-inner/kept", "1", "prune=false"))
	w.AwaitReason("p", "Applied")
	w.Render("p", namespace)
	w.AwaitReason("p", "Applied")
	w.Stop()
	w.Delete(widget, "p")
	w.Run().AwaitGone(widget, "p")
	expect(t, "the namespace is being deleted", w.Get("v1/Namespace", "/$NS-inner").GetDeletionTimestamp() != nil, false)
}

func TestAdoptingWhatIsNeverUpdatedKeepsItsContent(t *testing.T) {
	w := run(t, "", nil)
	w.Create(configMap, "a", `data: {v: precious}`)
	w.Render("p", cm("a", "seed", "adopt=true", "update=never"))
	parent := w.AwaitReason("p", "Applied")
	expect(t, "value", field(w.Get(configMap, "a"), "data v"), "precious")
	expect(t, "owner", w.Get(configMap, "a").GetOwnerReferences()[0].UID, parent.GetUID())
}

func TestGeneratedSecretIsNotRecreated(t *testing.T) {
	w := run(t, "", nil)
	w.Render("p", secretOf("s", "type: Opaque", "generate=k", "update=recreate"))
	w.AwaitReason("p", "Applied")
	before := w.Get(secret, "s")
	w.Render("p", secretOf("s", "type: example.com/other", "generate=k", "update=recreate"))
	w.AwaitReason("p", "ApplyFailed", "generated values")
	unchanged(w, before)
}
