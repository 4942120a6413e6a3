package deploy_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jsonnet-controller/jsonnet-controller/internal/testenv"
)

func TestAStandbyFinishesAKilledLeadersEventWithoutRepeatingIt(t *testing.T) {
	t.Parallel()
	namespace := env.Namespace(t)
	watches := project(t, notes(namespace))
	proxy := env.Proxy(t)
	election := []string{"--leader-elect", "--leader-election-namespace", namespace}
	leader := startManager(t, watches, append(election, "--kubeconfig", proxy.Kubeconfig)...)
	writeNote(t, namespace, "a", "", "one")
	awaitEvents(t, namespace, "oncreate")
	probes := testenv.FreeAddress(t)
	standby := startManager(t, watches, append(election, "--health-probe-bind-address", probes)...)
	awaitAnswer(t, "http://"+probes+"/readyz", "", http.StatusOK)

	// The worst moment: the handler's object exists, and the leader has not learnt so.
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/configmaps") {
			next.ServeHTTP(httptest.NewRecorder(), r)
			<-r.Context().Done()
			return
		}
		next.ServeHTTP(w, r)
	})
	writeNote(t, namespace, "a", "", "two")
	awaitEvents(t, namespace, "onchange oncreate")
	child := field(t, namespace, "configmaps"+owned, uids)
	if strings.Contains(standby.Stderr(), "Watching") {
		t.Fatal("the standby worked while the leader held the lease")
	}
	leader.Kill()
	killed := time.Now()
	standby.WaitFor("Watching")
	t.Logf("the standby took over after %s", time.Since(killed).Round(100*time.Millisecond))

	// One more event shows that the standby is past the interrupted one.
	writeNote(t, namespace, "a", "", "three")
	awaitCopy(t, namespace, "a", "three")
	standby.WaitFor("Created a handler's object")
	standby.Stop()
	awaitEvents(t, namespace, "onchange onchange oncreate")
	if created := strings.Count(standby.Stderr(), "Created a handler's object"); created != 1 {
		t.Errorf("the standby created %d handler objects, want 1", created)
	}
	await(t, namespace, "configmaps"+owned, uids, child)
}

func TestALeaderGivesUpItsLeaseOnSIGTERM(t *testing.T) {
	t.Parallel()
	namespace := env.Namespace(t)
	watches := project(t, notes(namespace))
	// A finalizer may have this name, but a lease may not.
	election := []string{"--leader-elect", "--leader-election-namespace", namespace, "--controller-name", "My_Controller"}
	leader := startManager(t, watches, election...)
	leader.WaitFor("Watching")
	standby := startManager(t, watches, election...)
	standby.WaitFor("to acquire leader lease")
	const holder = "{.items[*].spec.holderIdentity}"
	first := field(t, namespace, "leases", holder)

	stopped := time.Now()
	if code := leader.Stop(); code != 0 || strings.Contains(leader.Stderr(), `"level":"error"`) {
		t.Errorf("exit code %d, want 0 and no error in the log", code)
	}
	if field(t, namespace, "leases", holder) == first {
		t.Error("the lease was left to expire")
	}
	standby.WaitFor("Watching")
	t.Logf("the standby took over after %s", time.Since(stopped).Round(100*time.Millisecond))
	writeNote(t, namespace, "a", "", "one")
	awaitCopy(t, namespace, "a", "one")
}

func TestAStopInTheMiddleOfALeaseRequestLogsNoError(t *testing.T) {
	t.Parallel()
	namespace, proxy := env.Namespace(t), env.Proxy(t)
	asked := make(chan struct{})
	tell := sync.OnceFunc(func() { close(asked) })
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if !strings.Contains(r.URL.Path, "/leases/") {
			next.ServeHTTP(w, r)
			return
		}
		tell()
		<-r.Context().Done()
	})
	standby := startManager(t, project(t, notes(namespace)), "--kubeconfig", proxy.Kubeconfig, "--leader-elect", "--leader-election-namespace", namespace)
	<-asked
	if code := standby.Stop(); code != 0 || strings.Contains(standby.Stderr(), `"level":"error"`) {
		t.Errorf("exit code %d, want 0 and no error in the log", code)
	}
}

func TestALeaderThatLosesItsLeaseSaysSoAndFails(t *testing.T) {
	t.Parallel()
	namespace, proxy := env.Namespace(t), env.Proxy(t)
	leader := startManager(t, project(t, notes(namespace)), "--kubeconfig", proxy.Kubeconfig, "--leader-elect", "--leader-election-namespace", namespace)
	leader.WaitFor("Watching")
	proxy.Intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.WriteHeader(http.StatusServiceUnavailable)
	})
	if code := leader.Wait(); code != 1 || !strings.Contains(leader.Stderr(), "Error: leader election lost") {
		t.Errorf("exit code %d, want 1 and the cause", code)
	}
}

func TestReadinessWaitsForTheCaches(t *testing.T) {
	t.Parallel()
	proxy, probes := env.Proxy(t), testenv.FreeAddress(t)
	asked, answer := make(chan struct{}), make(chan struct{})
	tell := sync.OnceFunc(func() { close(asked) })
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/configmaps") {
			tell()
			select {
			case <-answer:
			case <-r.Context().Done():
			}
		}
		next.ServeHTTP(w, r)
	})
	startManager(t, project(t, notes(env.Namespace(t))), "--kubeconfig", proxy.Kubeconfig, "--health-probe-bind-address", probes)
	awaitAnswer(t, "http://"+probes+"/healthz", "", http.StatusOK)
	<-asked
	if code, body := fetch("http://"+probes+"/readyz", ""); code != http.StatusInternalServerError {
		t.Errorf("/readyz answers %d while the parents are being listed: %s", code, body)
	}
	close(answer)
	awaitAnswer(t, "http://"+probes+"/readyz", "", http.StatusOK)
}

func TestBadServingFlagsAreRefused(t *testing.T) {
	t.Parallel()
	watches := project(t, notes("default"))
	for message, args := range map[string][]string{
		"without --metrics-secure":      {"--metrics-cert-path", t.TempDir()},
		"must hold tls.crt and tls.key": {"--metrics-cert-path", t.TempDir(), "--metrics-secure"},
		"is not a namespace name":       {"--leader-election-namespace", "No_Such"},
	} {
		refused(t, testenv.Start(t, env.Command(t, "jsonnet-controller", append([]string{"--watches", watches}, args...)...)), message)
	}
}
