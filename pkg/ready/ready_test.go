package ready_test

import (
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/jsonnet-controller/jsonnet-controller/pkg/ready"
)

func of(t *testing.T, text string) ready.Result {
	t.Helper()
	object := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte("{"+text+"}"), object); err != nil {
		t.Fatal(err)
	}
	return ready.Of(object)
}

const (
	job    = `apiVersion: batch/v1, kind: Job, `
	pod    = `apiVersion: v1, kind: Pod, `
	custom = `apiVersion: example.com/v1, kind: Job, `
)

func TestOf(t *testing.T) {
	for text, want := range map[string]ready.State{
		`apiVersion: v1, kind: ConfigMap`: ready.Ready,
		`apiVersion: v1, kind: ConfigMap, metadata: {deletionTimestamp: "2026-01-01T00:00:00Z"}`: ready.Progressing,
		`apiVersion: v1, kind: PersistentVolumeClaim, status: {phase: Pending}`:                  ready.Progressing,
		job + `status: {}`: ready.Progressing,
		job + `status: {startTime: "2026-01-01T00:00:00Z", active: 1}`:              ready.Progressing,
		job + `status: {failed: 1, conditions: [{type: Complete, status: "True"}]}`: ready.Ready,
		job + `status: {conditions: [{type: Failed, status: "True"}]}`:              ready.Failed,
		pod + `status: {phase: Succeeded}`:                                          ready.Ready,
		pod + `status: {phase: Failed}`:                                             ready.Failed,
		pod + `status: {phase: Unknown}`:                                            ready.Progressing,
		custom + `status: {}`:                                                       ready.Ready,
		custom + `status: {conditions: nonsense}`:                                   ready.Progressing,
		custom + `status: {conditions: [{type: Ready, status: "False"}]}`:           ready.Progressing,
		custom + `status: {conditions: [{type: Stalled, status: "True"}]}`:          ready.Failed,
		custom + `metadata: {generation: 2}, status: {observedGeneration: 1}`:       ready.Progressing,
	} {
		if got := of(t, text); got.State != want {
			t.Errorf("%s: got %+v, want %s", text, got, want)
		}
	}
}

func TestAgeChangesNothing(t *testing.T) {
	unschedulable := func(created time.Time) ready.Result {
		return of(t, pod+`metadata: {creationTimestamp: "`+created.Format(time.RFC3339)+`"},
status: {phase: Pending, conditions: [{type: PodScheduled, status: "False", reason: Unschedulable}]}`)
	}
	if young, old := unschedulable(time.Now()), unschedulable(time.Now().Add(-time.Hour)); young != old {
		t.Errorf("a new pod is %+v, but an old one %+v", young, old)
	}
}
