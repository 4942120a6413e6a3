package devcluster

import (
	"context"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// FakeWorkloads stands in for the kubelet and the workload controllers, which this cluster lacks. It runs no
// container: until ctx ends, it writes the status of a success on every workload in a namespace ("" for all).
func FakeWorkloads(ctx context.Context, c client.Client, namespace string) {
	for ctx.Err() == nil {
		for _, list := range []client.ObjectList{&appsv1.DeploymentList{}, &appsv1.StatefulSetList{}, &appsv1.DaemonSetList{}, &batchv1.JobList{}, &corev1.PersistentVolumeClaimList{}} {
			// Whatever fails is tried again on the next round.
			if c.List(ctx, list, client.InNamespace(namespace)) == nil {
				_ = meta.EachListItem(list, func(item runtime.Object) error {
					if workload := item.(client.Object); FakeSuccess(workload) {
						_ = c.Status().Update(ctx, workload)
					}
					return nil
				})
			}
		}
		select {
		case <-ctx.Done():
		case <-time.After(250 * time.Millisecond):
		}
	}
}

// FakeSuccess fills in the status that a workload would reach, and reports whether that changed it.
func FakeSuccess(workload client.Object) bool {
	switch w := workload.(type) {
	case *appsv1.Deployment:
		stale, n := w.Status.ObservedGeneration != w.Generation, *w.Spec.Replicas
		w.Status = appsv1.DeploymentStatus{ObservedGeneration: w.Generation, Replicas: n, UpdatedReplicas: n, ReadyReplicas: n, AvailableReplicas: n,
			Conditions: []appsv1.DeploymentCondition{
				{Type: appsv1.DeploymentAvailable, Status: corev1.ConditionTrue},
				{Type: appsv1.DeploymentProgressing, Status: corev1.ConditionTrue, Reason: "NewReplicaSetAvailable"},
			}}
		return stale
	case *appsv1.StatefulSet:
		stale, n := w.Status.ObservedGeneration != w.Generation, *w.Spec.Replicas
		w.Status = appsv1.StatefulSetStatus{ObservedGeneration: w.Generation, Replicas: n, CurrentReplicas: n, UpdatedReplicas: n, ReadyReplicas: n, AvailableReplicas: n}
		return stale
	case *appsv1.DaemonSet:
		stale := w.Status.ObservedGeneration != w.Generation
		w.Status = appsv1.DaemonSetStatus{ObservedGeneration: w.Generation, DesiredNumberScheduled: 1, CurrentNumberScheduled: 1, UpdatedNumberScheduled: 1, NumberReady: 1, NumberAvailable: 1}
		return stale
	case *corev1.PersistentVolumeClaim:
		stale := w.Status.Phase != corev1.ClaimBound
		w.Status.Phase = corev1.ClaimBound
		return stale
	case *batchv1.Job:
		if len(w.Status.Conditions) > 0 {
			return false
		}
		w.Status = endedJob(batchv1.JobSuccessCriteriaMet, batchv1.JobComplete)
		w.Status.Succeeded, w.Status.CompletionTime = 1, w.Status.StartTime
		return true
	}
	return false
}

// FakeFailure fills in the status of a Job that ran out of attempts.
func FakeFailure(job *batchv1.Job) {
	job.Status = endedJob(batchv1.JobFailureTarget, batchv1.JobFailed)
	job.Status.Failed = 1
}

func endedJob(conditions ...batchv1.JobConditionType) batchv1.JobStatus {
	status := batchv1.JobStatus{StartTime: new(metav1.Now())}
	for _, kind := range conditions {
		status.Conditions = append(status.Conditions, batchv1.JobCondition{Type: kind, Status: corev1.ConditionTrue, LastTransitionTime: *status.StartTime})
	}
	return status
}
