// Package cli is the command line: one file per command, flags in and text out.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/jsonnet-controller/jsonnet-controller/internal/engine"
	"github.com/jsonnet-controller/jsonnet-controller/internal/hook"
)

// Main runs the command that argv names and returns the process's exit code.
func Main(argv []string) int {
	if code, ran := hook.RunAsInit(argv); ran {
		return code
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// After the first signal, a second one ends the process at once.
	context.AfterFunc(ctx, stop)

	root := NewRoot()
	root.SetArgs(arguments(argv))
	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	exit := &exitError{code: 1, err: err}
	errors.As(err, &exit)
	if exit.err != nil {
		fmt.Fprintln(os.Stderr, "Error:", engine.Explain(exit.err))
	}
	return exit.code
}

// NewRoot returns the tree of commands.
func NewRoot() *cobra.Command {
	root := &cobra.Command{
		Use:           "jsonnet-controller",
		Short:         "Write Kubernetes operators in Jsonnet",
		Example:       "  jsonnet-controller init Website.example.com\n  jsonnet-controller test\n  jsonnet-controller run",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(
		newWait(),
		newOperator(),
		newRun(),
		newManifests(),
		newVersion(),
	)
	root.AddCommand(newInit(), newRender(), newTest(), newDiff(), newTree(), newSync(), newSuspend(), newResume(), newRelease(), newCompletion())
	return root
}

// arguments adds the command that the program's name, or the lack of a command, implies.
func arguments(argv []string) []string {
	args := argv[1:]
	first := ""
	if len(args) > 0 {
		first = args[0]
	}
	implied := ""
	switch name := filepath.Base(argv[0]); {
	case name == "bash-operator":
		implied = "operator"
	case name == "wait_for.sh":
		implied = "wait"
	case first == "" || strings.HasPrefix(first, "-") && first != "-h" && first != "--help":
		implied = "run"
	}
	if implied == "" || implied == first {
		return args
	}
	return append([]string{implied}, args...)
}

// exitError chooses the exit code. With a nil err, nothing more is printed.
type exitError struct {
	code int
	err  error
}

func (e *exitError) Error() string {
	if e.err == nil {
		return fmt.Sprintf("exit code %d", e.code)
	}
	return e.err.Error()
}
