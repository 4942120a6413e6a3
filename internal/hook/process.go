package hook

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// grace is how long a program has to run its traps between SIGTERM and SIGKILL.
const grace = 2 * time.Second

// execute runs the program to its end, or ends it and its descendants when its time is up.
func (h Hook) execute(ctx context.Context, args ...string) error {
	if h.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, h.Timeout)
		defer cancel()
	}
	if ctx.Err() != nil {
		return fmt.Errorf("the hook was not started: %w", ctx.Err())
	}
	cmd := exec.Command(h.Command[0], slices.Concat(h.Command[1:], args)...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = h.Dir, h.Stdout, h.Stderr
	// A session holds on to descendants that start a process group of their own, as timeout(1) does.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	// A background process that inherits the output must not hold up the run.
	cmd.WaitDelay = time.Second
	if err := cmd.Start(); err != nil {
		return notStarted(cmd.Path, err)
	}
	exited := make(chan struct{})
	var err error
	go func() {
		err = cmd.Wait()
		close(exited)
	}()
	select {
	case <-exited:
		return exitError(cmd.ProcessState, err)
	case <-ctx.Done():
	}
	terminate(cmd.Process.Pid, exited)
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("the hook exceeded its timeout and was killed: %w", ctx.Err())
	}
	return fmt.Errorf("the hook was stopped: %w", ctx.Err())
}

func notStarted(path string, err error) error {
	hint := ""
	_, missing := os.Stat(path)
	switch {
	case errors.Is(err, syscall.ENOEXEC):
		hint = " (a script needs a first line such as #!/bin/sh)"
	case errors.Is(err, fs.ErrPermission):
		hint = " (make it executable with chmod +x, or with defaultMode in a ConfigMap volume)"
	case errors.Is(missing, fs.ErrNotExist):
		hint = " (it was removed or renamed)"
	case errors.Is(err, fs.ErrNotExist):
		hint = " (the interpreter on its #! line must be installed, and that line must not end in CRLF)"
	}
	return fmt.Errorf("the hook could not be started: %w%s", withoutPath(err), hint)
}

func exitError(state *os.ProcessState, err error) error {
	switch {
	case state == nil:
		return fmt.Errorf("waiting for the hook: %w", err)
	case state.Success():
		return nil
	case state.Exited():
		return fmt.Errorf("the hook failed with exit code %d", state.ExitCode())
	default:
		return fmt.Errorf("the hook was ended by a %s", state)
	}
}

// terminate ends a session's leader and its descendants, and returns once the leader has exited.
func terminate(leader int, exited <-chan struct{}) {
	family := map[int]bool{leader: true}
	signal := func(sig syscall.Signal) {
		// Descendants are found first: once its parent dies, nothing ties a process in another session to us.
		groups := addDescendants(family, leader)
		_ = syscall.Kill(-leader, sig)
		for pid, group := range groups {
			if group != leader {
				_ = syscall.Kill(pid, sig)
			}
		}
	}
	signal(syscall.SIGTERM)
	select {
	case <-exited:
	case <-time.After(grace):
	}
	signal(syscall.SIGKILL)
	<-exited
}

// addDescendants adds the session's members and everyone's children to family, and returns the process group of
// each living member. Without /proc it finds none, which leaves the leader's own group.
func addDescendants(family map[int]bool, session int) map[int]int {
	// A /proc of another PID namespace would name strangers.
	if self, _ := os.Readlink("/proc/self"); self != strconv.Itoa(os.Getpid()) {
		return nil
	}
	type process struct{ pid, parent, group, session int }
	var processes []process
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat")
		// The fields follow the command's name, which may itself hold spaces and parentheses.
		fields := strings.NewReader(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
		p, state := process{pid: pid}, ""
		if _, err := fmt.Fscan(fields, &state, &p.parent, &p.group, &p.session); err == nil {
			processes = append(processes, p)
		}
	}
	groups := map[int]int{}
	for found := -1; found != len(groups); {
		found = len(groups)
		for _, p := range processes {
			if family[p.pid] || family[p.parent] || p.session == session {
				family[p.pid], groups[p.pid] = true, p.group
			}
		}
	}
	return groups
}
