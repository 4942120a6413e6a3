// Package ready says whether a Kubernetes object has reached the state that its spec asks for.
//
// The rules are kstatus's, except that a Job is ready only when it is complete, and a failed Job or Pod is failed.
// The answer depends on the object alone, never on the clock.
package ready

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"
)

// State is how far an object has come.
type State string

const (
	// Ready means that the object is what its spec asks for.
	Ready State = "Ready"
	// Progressing means that it is not there yet, or is being deleted.
	Progressing State = "Progressing"
	// Failed means that it is unlikely to get there without help.
	Failed State = "Failed"
)

// Result is a state and its explanation.
type Result struct {
	State   State
	Message string
}

// Of judges a live object.
func Of(object *unstructured.Unstructured) Result {
	computed, err := status.Compute(object)
	if err != nil {
		// The error may quote the object, so it is left out.
		return Result{Progressing, "The status is not in a form that shows readiness"}
	}
	switch object.GroupVersionKind().GroupKind() {
	case schema.GroupKind{Group: "batch", Kind: "Job"}:
		if computed.Status == status.CurrentStatus && !complete(object) {
			return Result{Progressing, computed.Message}
		}
	case schema.GroupKind{Kind: "Pod"}:
		phase := status.GetStringField(object.Object, ".status.phase", "")
		if phase == "Failed" && computed.Status != status.TerminatingStatus {
			return Result{Failed, "Pod has failed"}
		}
		// kstatus fails an unschedulable pod once it is 15 seconds old: a change that no event announces, and
		// that a node autoscaler routinely outlasts.
		if phase == "Pending" && computed.Status == status.FailedStatus {
			return Result{Progressing, "Pod has not been scheduled"}
		}
	}
	switch computed.Status {
	case status.CurrentStatus:
		return Result{Ready, computed.Message}
	case status.FailedStatus:
		return Result{Failed, computed.Message}
	default:
		return Result{Progressing, computed.Message}
	}
}

func complete(job *unstructured.Unstructured) bool {
	typed, err := status.GetObjectWithConditions(job.Object)
	if err != nil {
		return false
	}
	for _, condition := range typed.Status.Conditions {
		if condition.Type == "Complete" && condition.Status == "True" {
			return true
		}
	}
	return false
}
