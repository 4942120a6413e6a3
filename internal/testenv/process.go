package testenv

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// Command prepares a program with the test cluster as its KUBECONFIG, and kubectl and the real binary first on
// its PATH. The names "jsonnet-controller" and "kubectl" mean those two.
func (e *Env) Command(t testing.TB, program string, args ...string) *exec.Cmd {
	t.Helper()
	binary := e.Binary(t)
	switch program {
	case "jsonnet-controller":
		program = binary
	case "kubectl":
		program = filepath.Join(e.Bin, program)
	}
	cmd := exec.Command(program, args...)
	cmd.Env = append(os.Environ(),
		"KUBECONFIG="+e.Kubeconfig,
		"KUBECACHEDIR="+filepath.Join(filepath.Dir(binary), "kubectl-cache"),
		"GORACE=atexit_sleep_ms=0",
		"PATH="+strings.Join([]string{filepath.Dir(binary), e.Bin, os.Getenv("PATH")}, string(os.PathListSeparator)))
	return cmd
}

// Kubectl runs kubectl with stdin as its input, requires success, and returns its output.
func (e *Env) Kubectl(t testing.TB, stdin string, args ...string) string {
	t.Helper()
	cmd := e.Command(t, "kubectl", args...)
	cmd.Stdin = strings.NewReader(stdin)
	p := Start(t, cmd)
	if code := p.Wait(); code != 0 {
		t.Fatalf("kubectl %s: exit %d: %s", strings.Join(args, " "), code, p.Stderr())
	}
	return p.Stdout()
}

// Process is a program that a test started. It is stopped when the test ends, and its output is shown if the
// test failed.
type Process struct {
	Cmd *exec.Cmd

	t              testing.TB
	stdout, stderr lockedBuffer
	done           chan struct{}
}

// Start starts cmd and collects its output.
func Start(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{Cmd: cmd, t: t, done: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = &p.stdout, &p.stderr
	cmd.WaitDelay = time.Second
	Must(t, cmd.Start())
	go func() {
		_ = cmd.Wait()
		close(p.done)
	}()
	t.Cleanup(func() {
		p.Stop()
		if strings.Contains(p.Stderr(), "DATA RACE") {
			t.Error("the race detector fired")
		}
		if t.Failed() && filepath.Base(cmd.Path) != "kubectl" {
			t.Logf("%s\nstdout:\n%s\nstderr:\n%s", cmd, tail(p.Stdout()), tail(p.Stderr()))
		}
	})
	return p
}

func tail(s string) string { return s[max(0, len(s)-4000):] }

// Stdout returns what was printed so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Stderr returns what was logged so far.
func (p *Process) Stderr() string { return p.stderr.String() }

// Running reports whether the process has not exited yet.
func (p *Process) Running() bool {
	select {
	case <-p.done:
		return false
	default:
		return true
	}
}

// WaitFor waits until text appears on stdout or stderr.
func (p *Process) WaitFor(text string) {
	p.t.Helper()
	Eventually(p.t, func() error {
		running := p.Running()
		if strings.Contains(p.Stdout(), text) || strings.Contains(p.Stderr(), text) {
			return nil
		}
		if !running {
			p.t.Fatalf("exited without printing %q", text)
		}
		return fmt.Errorf("%q was not printed", text)
	})
}

// Wait returns the exit code.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.done:
	case <-time.After(2 * patience):
		p.Kill()
		p.t.Errorf("%s did not exit", p.Cmd)
	}
	return p.Cmd.ProcessState.ExitCode()
}

// Stop sends SIGTERM and returns the exit code.
func (p *Process) Stop() int {
	p.t.Helper()
	_ = p.Cmd.Process.Signal(syscall.SIGTERM)
	return p.Wait()
}

// Kill ends the process with no chance to clean up.
func (p *Process) Kill() {
	_ = p.Cmd.Process.Kill()
	<-p.done
}

type lockedBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}
