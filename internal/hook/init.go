package hook

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
)

// RunAsInit does nothing unless this process is PID 1, which inherits the orphans of hooks and must reap them.
// Reaping inside the program would steal exit statuses from os/exec, so PID 1 runs the program again as its child,
// forwards signals to it, reaps everything, and returns the child's exit code.
func RunAsInit(argv []string) (code int, ran bool) {
	if os.Getpid() != 1 {
		return 0, false
	}
	signals := make(chan os.Signal, 16)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2)
	defer signal.Stop(signals)
	child, err := startSelf(argv)
	if err != nil {
		fmt.Fprintln(os.Stderr, "Warning: processes that hooks leave behind will not be reaped:", err)
		return 0, false
	}
	go func() {
		for sig := range signals {
			_ = child.Signal(sig)
		}
	}()
	for {
		var status syscall.WaitStatus
		switch pid, err := syscall.Wait4(-1, &status, 0, nil); {
		case errors.Is(err, syscall.EINTR):
		case err != nil:
			fmt.Fprintln(os.Stderr, "Error: waiting for the program:", err)
			return 1, true
		case pid == child.Pid && status.Signaled():
			return 128 + int(status.Signal()), true
		case pid == child.Pid:
			return status.ExitStatus(), true
		}
	}
}

func startSelf(argv []string) (*os.Process, error) {
	path, err := os.Executable()
	if err != nil {
		return nil, err
	}
	// In our process group, the child would get a terminal's Ctrl-C twice, and the second one ends it at once.
	_, noTerminal := unix.IoctlGetInt(0, unix.TIOCGPGRP)
	return os.StartProcess(path, argv, &os.ProcAttr{
		Files: []*os.File{os.Stdin, os.Stdout, os.Stderr},
		Sys:   &syscall.SysProcAttr{Setpgid: true, Foreground: noTerminal == nil},
	})
}
