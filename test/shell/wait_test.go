package shell_test

import (
	"context"
	"errors"
	"regexp"
	"strings"
	"testing"

	"github.com/jsonnet-controller/jsonnet-controller/internal/testenv"
	"github.com/jsonnet-controller/jsonnet-controller/pkg/wait"
)

func TestWaitPrintsTheOriginalLines(t *testing.T) {
	s := newSandbox(t)
	job := s.job("migrate", "db", `{}`)
	p := s.bash(`WAIT_TIME=0.1 exec wait_for.sh job-we migrate --timeout 10m -n "$NS"`)
	awaitCount(t, p, "Waiting", 2)
	s.setStatus(job, jobCompleted)
	requireExit(t, p, 0)
	stamp, subject := `\[\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\] `, "job migrate -n "+s.namespace
	want := regexp.MustCompile(`^(` + stamp + `Waiting for ` + subject + `\.\.\.\n)+` + stamp + subject + ` is ready\.\n$`)
	if !want.MatchString(p.Stdout()) || p.Stderr() != "" {
		t.Errorf("stdout should match %s, and stderr be empty", want)
	}
}

func TestWaitSeesAJobThatIsDeletedAsItCompletes(t *testing.T) {
	s := newSandbox(t)
	job := s.job("migrate", "db", `{}`)
	// With this interval, only a watch can end the wait in time.
	p := s.bash(`WAIT_TIME=600 exec jsonnet-controller wait job migrate --namespace="$NS"`)
	p.WaitFor("Waiting")
	s.setStatus(job, jobCompleted)
	env.Kubectl(t, "", "delete", "job", "migrate", "-n", s.namespace)
	requireExit(t, p, 0)
}

func TestWaitTakesArgumentsThatAShellWouldSplit(t *testing.T) {
	s := newSandbox(t)
	s.job("migrate", "db", jobCompleted)
	requireExit(t, s.bash(`exec wait_for.sh job migrate "-n $NS" ""`), 0, "job migrate -n "+s.namespace+" is ready.")
	requireExit(t, s.bash(`exec wait_for.sh job "" -n "$NS"`), 1)
}

func TestWaitPollsWithoutWatch(t *testing.T) {
	for _, c := range []struct{ verbs, arguments string }{
		{"get list", "pod -lapp=web"},
		{"get list", "service web"},
		{"get", "pod web"},
	} {
		t.Run(c.arguments, func(t *testing.T) {
			s := newSandbox(t)
			kubeconfig := s.account("", []string{"pods", "services"}, strings.Fields(c.verbs)...)
			p := s.bash(`WAIT_TIME=0.1 exec wait_for.sh ` + c.arguments + ` --kubeconfig '` + kubeconfig + `'`)
			s.service("web", "web")
			pod := s.pod("web", "web", podStarting)
			awaitCount(t, p, "Waiting", 3)
			s.setStatus(pod, podReady)
			requireExit(t, p, 0)
		})
	}
}

func TestMissingJobsAndAPIErrorsAreRetried(t *testing.T) {
	s := newSandbox(t)
	forbidden := env.ServiceAccount(t, s.namespace, "nobody")
	for arguments, want := range map[string]string{
		`job absent -n "$NS"`:                      "job absent does not exist",
		`pod web --kubeconfig '` + forbidden + `'`: "forbidden",
	} {
		p := s.bash(`WAIT_TIME=0.05 MAX_RETRIES=3 exec wait_for.sh ` + arguments)
		requireExit(t, p, 1, want)
		if got := strings.Count(p.Stdout(), "Waiting"); got != 3 {
			t.Errorf("%s: %d retries, want 3", arguments, got)
		}
	}
	p := s.bash(`WAIT_TIME=600 MAX_RETRIES=1 exec wait_for.sh job late -n "$NS"`)
	p.WaitFor("Waiting")
	s.job("late", "db", jobCompleted)
	requireExit(t, p, 0)
}

func TestAFailedJobIsReportedAndStillWaitedFor(t *testing.T) {
	s := newSandbox(t)
	s.job("migrate", "db", jobError)
	requireExit(t, s.bash(`exec wait_for.sh job migrate --fail-fast -n "$NS"`), 1, "Job migrate has failed")
	requireExit(t, s.bash(`exec wait_for.sh job migrate --timeout 1 -n "$NS"`), 1, "timed out after 1s")

	p := s.bash(`WAIT_TIME=600 exec wait_for.sh job migrate -n "$NS"`)
	p.WaitFor("Job migrate has failed; still waiting")
	p.WaitFor("Waiting")
	env.Kubectl(t, "", "delete", "job", "migrate", "-n", s.namespace)
	s.job("migrate", "db", jobCompleted)
	requireExit(t, p, 0)
}

func TestWaitForAnyResource(t *testing.T) {
	s := newSandbox(t)
	p := s.bash(`DEBUG=1 WAIT_TIME=600 exec jsonnet-controller wait deployment web -n "$NS"`)
	p.WaitFor("deployment web does not exist")
	deployment := s.create(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {a: b}},
template: {metadata: {labels: {a: b}}, spec: {containers: [{name: main, image: web}]}}}}`)
	p.WaitFor("Deployment web: Replicas: 0/1")
	s.setStatus(deployment, `{observedGeneration: 1, replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1,
conditions: [{type: Available, status: "True"}, {type: Progressing, status: "True", reason: NewReplicaSetAvailable}]}`)
	requireExit(t, p, 0, "deployment web -n "+s.namespace+" is ready.")
	for _, spelling := range []string{"deploy/web", "deployments.apps web", "deployments.v1.apps web", "apps/v1/Deployment web", "ns $NS"} {
		s.requireVerdict("wait_for.sh "+spelling, true)
	}
}

func TestWaitTakesConnectionFlagsAndHidesTheToken(t *testing.T) {
	s := newSandbox(t)
	s.account("", []string{"pods"}, "list")
	s.pod("web", "web", podReady)
	token := strings.TrimSpace(env.Kubectl(t, "", "create", "token", "limited", "-n", s.namespace))
	testenv.WriteFiles(t, s.dir, map[string]string{"ca.crt": string(env.Config.CAData), "empty": ""})
	p := s.bash(`KUBECONFIG=empty exec wait_for.sh pod web -n "$NS" --request-timeout=30s \
		--server ` + env.Config.Host + ` --certificate-authority=ca.crt --token ` + token)
	requireExit(t, p, 0, "is ready.")
	if strings.Contains(p.Stdout()+p.Stderr(), token) {
		t.Error("the token was printed")
	}
}

func TestWaitNamesBadInput(t *testing.T) {
	s := newSandbox(t)
	for command, want := range map[string]string{
		`wait_for.sh`:                                         "nothing to wait for",
		`wait_for.sh pod`:                                     "needs a name or a selector",
		`wait_for.sh pod-ew web`:                              `unknown mode "pod-ew"`,
		`wait_for.sh jbo migrate`:                             `"jbo" is not served`,
		`wait_for.sh pod -l'app in (a'`:                       "invalid label selector",
		`wait_for.sh pod '$(touch x)'`:                        "not a valid name",
		`wait_for.sh pod web --colour`:                        "unknown flag: --colour",
		`MAX_RETRIES=99 wait_for.sh pod --field-selector a=b`: "field label not supported",
		`WAIT_TIME=soon wait_for.sh pod web`:                  `WAIT_TIME is "soon"`,
		`MAX_RETRIES=-1 wait_for.sh pod web`:                  `MAX_RETRIES is "-1"`,
		`TREAT_ERRORS_AS_READY=3 wait_for.sh pod web`:         "must be 0, 1 or 2",
	} {
		p := s.bash("exec env " + command)
		requireExit(t, p, 1, want)
		if p.Stdout() != "" {
			t.Errorf("%s: an error belongs on stderr", command)
		}
	}
	requireExit(t, s.bash("exec wait_for.sh --help"), 0, "pod-wr", "Examples:")
}

func TestWaitAsALibrary(t *testing.T) {
	s := newSandbox(t)
	options := wait.Options{Namespace: s.namespace, FailFast: true}
	done := make(chan error)
	go func() { done <- wait.For(t.Context(), env.Config, "job good", options) }()
	s.job("good", "db", jobCompleted)
	testenv.Must(t, <-done)

	s.job("bad", "db", jobError)
	if err := wait.For(t.Context(), env.Config, "job -l app=db", options); err == nil || !strings.Contains(err.Error(), "Job bad has failed") {
		t.Errorf("got %v, want the failure", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	go func() { done <- wait.For(ctx, env.Config, "job absent", options) }()
	cancel()
	if err := <-done; !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want the context's error", err)
	}
}

func TestBothCommandsOutlastAnAPIServerRestart(t *testing.T) {
	s := newSandbox(t)
	kubeconfig := s.account("batch", []string{"jobs"}, "get", "list")
	job, config := s.job("migrate", "db", `{}`), s.configMap("a")
	watching := s.bash(`WAIT_TIME=0.2 exec wait_for.sh job migrate -n "$NS"`)
	operator := s.bash(`f() { grep colour: "$2"; echo 1h >"$3"; }; export -f f; exec bash-operator -n "$NS" v1/ConfigMap f`)
	watching.WaitFor("Waiting")
	operator.WaitFor("colour: red")
	polling := s.bash(`WAIT_TIME=0.2 exec wait_for.sh job migrate --kubeconfig '` + kubeconfig + `'`)
	polling.WaitFor("Waiting")

	testenv.Must(t, env.RestartAPIServer())
	s.setStatus(job, jobCompleted)
	s.patch(config, `{data: {colour: blue}}`)
	requireExit(t, watching, 0)
	requireExit(t, polling, 0, "Retrying")
	operator.WaitFor("colour: blue")
}
