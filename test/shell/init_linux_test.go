package shell_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/jsonnet-controller/jsonnet-controller/internal/testenv"
)

// asInit starts a program as PID 1 of a PID namespace of its own.
func asInit(t *testing.T, program string, args ...string) *testenv.Process {
	t.Helper()
	attributes := &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWPID,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	probe := exec.Command("true")
	probe.SysProcAttr = attributes
	if err := probe.Run(); err != nil {
		testenv.Skip(t, "needs user and PID namespaces: "+err.Error())
	}
	cmd := env.Command(t, program, args...)
	cmd.SysProcAttr = attributes
	return testenv.Start(t, cmd)
}

func TestOrphansAreReapedAsPID1(t *testing.T) {
	s := newSandbox(t)
	s.configMap("a")
	// A zombie still answers kill -0.
	p := asInit(t, filepath.Join(s.dir, "bash-operator"), "-n", s.namespace, "v1/ConfigMap", `f() {
		orphan=$(sleep 0.2 >/dev/null & echo $!)
		while kill -0 "$orphan" 2>/dev/null; do sleep 0.02; done
		echo reaped
		return 5
	}; f`)
	p.WaitFor("reaped")
	p.WaitFor("exit code 5")
	if code := p.Stop(); code != 0 {
		t.Errorf("exit code %d after SIGTERM, want 0", code)
	}
}

func TestTheExitCodePassesThroughPID1(t *testing.T) {
	requireExit(t, asInit(t, "jsonnet-controller", "wait", "pod"), 1, "needs a name")
	requireExit(t, asInit(t, "jsonnet-controller", "version"), 0, "jsonnet-controller")
}
