package cli

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/jsonnet-controller/jsonnet-controller/internal/hook"
	"github.com/jsonnet-controller/jsonnet-controller/internal/operator"
)

type operatorCommand struct {
	connection    connection
	allNamespaces bool
	logLevel      string
	timeout       seconds
	concurrency   int
}

func newOperator() *cobra.Command {
	var o operatorCommand
	cmd := &cobra.Command{
		Use:   "operator [flags] GROUP/VERSION/KIND FUNCTION",
		Short: "Call a bash function for every object of a kind",
		Long: `Call a bash function for every object of a kind, at the start and on each change.
Linked as bash-operator, the binary takes the same arguments, with or without the word "operator".

FUNCTION is bash text: a function exported with "export -f", or a command. It gets three arguments:
  1. Apply, or Delete once the object is being deleted
  2. a file with the object as YAML; edits to it are saved as a merge patch
  3. an empty file, for the seconds until the next call (default 10)
After a non-zero exit nothing is saved, and the call is repeated in 10 seconds.

Environment: BASH_OPERATOR_NAMESPACE, BASH_OPERATOR_ALL_NAMESPACES and BASH_OPERATOR_LOG_LEVEL
stand in for the flags of those names.`,
		Example: `  greet() { echo "$1: $(grep '^  name:' "$2")"; }
  export -f greet
  jsonnet-controller operator -n shop v1/ConfigMap greet

  jsonnet-controller operator --all-namespaces apps/v1/Deployment 'python3 sync.py'`,
		RunE: o.run,
	}
	flags := cmd.Flags()
	o.connection.bind(flags)
	o.connection.bindNamespace(flags)
	flags.BoolVarP(&o.allNamespaces, "all-namespaces", "A", false, "Watch every namespace; wins over --namespace")
	flags.StringVarP(&o.logLevel, "log-level", "l", "", "off, error, warn, info, debug or trace (default info)")
	flags.Var(&o.timeout, "timeout", "Kill a call that runs longer than this, such as 90s or 5m (default never)")
	flags.IntVar(&o.concurrency, "concurrency", 16, "How many objects are worked on at once")
	return cmd
}

func (o *operatorCommand) run(cmd *cobra.Command, args []string) error {
	// As in "bash-operator -l debug operator KIND FUNCTION".
	if len(args) == 3 && args[0] == cmd.Name() {
		args = args[1:]
	}
	if len(args) != 2 {
		return errors.New("expected GROUP/VERSION/KIND and FUNCTION, such as: v1/Secret my_function; quote a FUNCTION that has spaces")
	}
	if o.concurrency < 1 {
		return errors.New("--concurrency must be at least 1")
	}
	level, err := operatorLogLevel(cmp.Or(o.logLevel, os.Getenv("BASH_OPERATOR_LOG_LEVEL"), "info"))
	if err != nil {
		return err
	}
	if err := o.readNamespaces(cmd.Flags().Changed("all-namespaces")); err != nil {
		return err
	}
	command, err := operator.BashCommand(cmd.Context(), args[1])
	if err != nil {
		return err
	}
	config, namespace, err := o.connection.load()
	if err != nil {
		return err
	}
	if o.allNamespaces {
		namespace = ""
	} else if len(validation.IsDNS1123Label(namespace)) > 0 {
		return fmt.Errorf("%q is not a valid namespace", namespace)
	}
	err = operator.Operator{
		Resource: args[0], Namespace: namespace, Concurrency: o.concurrency,
		Hook: hook.Hook{Command: command, Timeout: time.Duration(o.timeout), Stdout: cmd.OutOrStdout(), Stderr: cmd.ErrOrStderr()},
		Log:  slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: level})),
	}.Run(cmd.Context(), config)
	if cmd.Context().Err() != nil {
		return nil
	}
	return err
}

// readNamespaces lets the environment stand in for flags that were not given.
func (o *operatorCommand) readNamespaces(allGiven bool) error {
	namespace := &o.connection.overrides.Context.Namespace
	*namespace = cmp.Or(*namespace, os.Getenv("BASH_OPERATOR_NAMESPACE"))
	if allGiven {
		return nil
	}
	switch value := os.Getenv("BASH_OPERATOR_ALL_NAMESPACES"); strings.ToLower(value) {
	case "", "0", "false", "f", "no", "n", "off":
	case "1", "true", "t", "yes", "y", "on":
		o.allNamespaces = true
	default:
		return fmt.Errorf("BASH_OPERATOR_ALL_NAMESPACES is %q, but must be true or false", value)
	}
	return nil
}

func operatorLogLevel(name string) (slog.Level, error) {
	switch strings.ToLower(name) {
	case "off":
		return math.MaxInt, nil
	case "error":
		return slog.LevelError, nil
	case "warn", "warning":
		return slog.LevelWarn, nil
	case "info":
		return slog.LevelInfo, nil
	case "debug", "trace":
		// Any lower, and client-go would log the bodies of requests, Secrets among them.
		return slog.LevelDebug, nil
	}
	return 0, fmt.Errorf("unknown log level %q: use off, error, warn, info, debug or trace", name)
}
