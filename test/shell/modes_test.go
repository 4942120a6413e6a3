package shell_test

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const (
	podStarting  = `{phase: Running, conditions: [{type: Ready, status: "False"}]}`
	podReady     = `{phase: Running, conditions: [{type: Ready, status: "True"}]}`
	podCompleted = `{phase: Succeeded, conditions: [{type: Ready, status: "False"}]}`
	podError     = `{phase: Failed, conditions: [{type: Ready, status: "False"}]}`
	podCrashing  = `{phase: Running, containerStatuses: [{name: main, restartCount: 3, state: {waiting: {reason: CrashLoopBackOff}}}]}`
	podRetried   = `{phase: Running, conditions: [{type: Ready, status: "True"}],
containerStatuses: [{name: main, ready: true, restartCount: 1, lastState: {terminated: {exitCode: 1, reason: Error}}}]}`

	started      = `startTime: "2026-01-01T00:00:00Z"`
	complete     = started + `, completionTime: "2026-01-01T00:01:00Z", conditions: [{type: SuccessCriteriaMet, status: "True"}, {type: Complete, status: "True"}]`
	failed       = started + `, conditions: [{type: FailureTarget, status: "True"}, {type: Failed, status: "True"}]`
	jobCompleted = `{succeeded: 1, ` + complete + `}`
	jobError     = `{failed: 7, ` + failed + `}`
)

func (s sandbox) pod(name, app, status string) *unstructured.Unstructured {
	s.t.Helper()
	pod := s.create(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s, labels: {app: %s}},
spec: {containers: [{name: main, image: work}]}}`, name, app))
	s.setStatus(pod, status)
	return pod
}

func (s sandbox) job(name, app, status string) *unstructured.Unstructured {
	s.t.Helper()
	job := s.create(fmt.Sprintf(`{apiVersion: batch/v1, kind: Job, metadata: {name: %s, labels: {app: %s}},
spec: {completions: 1, template: {spec: {restartPolicy: Never, containers: [{name: main, image: work}]}}}}`, name, app))
	s.setStatus(job, status)
	return job
}

func (s sandbox) service(name, app string) *unstructured.Unstructured {
	s.t.Helper()
	return s.create(fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {name: %s, labels: {tier: front}},
spec: {clusterIP: None, selector: {app: %s}}}`, name, app))
}

// requireVerdict checks what a command makes of the present state: done, or waiting.
func (s sandbox) requireVerdict(command string, done bool) {
	s.t.Helper()
	p := s.bash(`exec env ` + command + ` -n "$NS"`)
	// Either line ends in a full stop.
	p.WaitFor(".\n")
	if waiting := strings.Contains(p.Stdout(), "Waiting for"); waiting == done {
		s.t.Fatalf("%s: want done=%v, got: %s%s", command, done, p.Stdout(), p.Stderr())
	}
	if done {
		requireExit(s.t, p, 0)
	} else if p.Stop() != 1 {
		s.t.Errorf("%s: an interrupted wait must exit 1", command)
	}
}

func TestPodModes(t *testing.T) {
	s := newSandbox(t)
	for _, c := range []struct {
		name           string
		pods           []string
		strict, we, wr bool
	}{
		{"none", nil, false, false, false},
		{"not-started", []string{`{phase: Pending}`}, false, false, false},
		{"starting", []string{podStarting}, false, false, false},
		{"crashing", []string{podCrashing}, false, false, false},
		{"ready", []string{podReady}, true, true, true},
		{"retried", []string{podRetried}, true, true, true},
		{"completed", []string{podCompleted}, true, true, true},
		{"error", []string{podError, podError}, false, true, false},
		{"error-and-ready", []string{podError, podReady}, false, true, true},
		{"ready-and-starting", []string{podReady, podStarting}, false, false, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := s.in(t)
			for i, status := range c.pods {
				s.pod(fmt.Sprint(c.name, i), c.name, status)
			}
			s.service(c.name, c.name)
			s.requireVerdict("wait_for.sh pod -lapp="+c.name, c.strict)
			s.requireVerdict("wait_for.sh pod-we -l app="+c.name, c.we)
			s.requireVerdict("wait_for.sh pod-wr --selector=app="+c.name, c.wr)
			s.requireVerdict("wait_for.sh service "+c.name, c.strict)
		})
	}
	s.requireVerdict("wait_for.sh pod ready0", true)
	s.requireVerdict("wait_for.sh pod ready0 absent", false)
	s.requireVerdict("wait_for.sh service absent", false)
	s.requireVerdict(`wait_for.sh pod -l"app in (ready, completed, error), app notin (error)"`, true)
	s.requireVerdict("wait_for.sh pod --field-selector status.phase=Succeeded", true)
	s.requireVerdict("wait_for.sh pod -A -lapp=retried", true)
	s.requireVerdict("TREAT_ERRORS_AS_READY=1 wait_for.sh pod -lapp=error", true)
	s.requireVerdict("TREAT_ERRORS_AS_READY=1 wait_for.sh pod-wr -lapp=error", false)
	s.requireVerdict("TREAT_ERRORS_AS_READY=2 wait_for.sh pod -lapp=error", false)
	s.requireVerdict("TREAT_ERRORS_AS_READY=2 wait_for.sh service error-and-ready", true)
}

func TestJobModes(t *testing.T) {
	s := newSandbox(t)
	for _, c := range []struct {
		name, status   string
		strict, we, wr bool
	}{
		{"not-started", `{}`, false, false, false},
		{"running", `{active: 1, ` + started + `}`, false, false, false},
		{"between-attempts", `{failed: 1, ` + started + `}`, false, false, false},
		{"completed", jobCompleted, true, true, true},
		{"retried", `{failed: 2, succeeded: 1, ` + complete + `}`, true, true, true},
		{"error", jobError, false, true, false},
		{"error-after-a-success", `{failed: 7, succeeded: 1, ` + failed + `}`, false, true, true},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := s.in(t)
			s.job(c.name, c.name, c.status)
			s.requireVerdict("wait_for.sh job "+c.name, c.strict)
			s.requireVerdict("wait_for.sh job-we "+c.name, c.we)
			s.requireVerdict("wait_for.sh job-wr -lapp="+c.name, c.wr)
		})
	}
	for _, command := range []string{"job absent", "job-we absent", "job-wr -lapp=absent"} {
		requireExit(t, s.bash(`exec wait_for.sh `+command+` -n "$NS"`), 1, "MAX_RETRIES")
	}
	s.requireVerdict(`wait_for.sh job -l"app in (completed,retried)"`, true)
	s.requireVerdict(`wait_for.sh job -l"app in (completed,running)"`, false)
	s.requireVerdict(`wait_for.sh job-wr -l"app in (completed,error)"`, false)
	s.requireVerdict("TREAT_ERRORS_AS_READY=1 wait_for.sh job error", true)
}

func TestEachServiceIsJudgedByItsOwnSelector(t *testing.T) {
	s := newSandbox(t)
	s.service("a", "a")
	b := s.service("b", "nothing")
	s.pod("a", "a", podReady)
	s.pod("b", "b", podReady)
	p := s.bash(`DEBUG=1 WAIT_TIME=600 exec wait_for.sh service -ltier=front -n "$NS"`)
	p.WaitFor("Service b selects no pods")
	s.patch(b, `{spec: {selector: {app: b}}}`)
	requireExit(t, p, 0)
}
