package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/jsonnet-controller/jsonnet-controller/internal/condition"
	"github.com/jsonnet-controller/jsonnet-controller/internal/hook"
	"github.com/jsonnet-controller/jsonnet-controller/internal/waiter"
)

type waitCommand struct {
	connection connection
	selection  condition.Flags
	timeout    seconds
	failFast   bool
}

func newWait() *cobra.Command {
	var w waitCommand
	cmd := &cobra.Command{
		Use:   "wait MODE NAME|-lSELECTOR [flags]",
		Short: "Wait until pods, Jobs, Services or other objects are ready",
		Long: `Wait until pods, Jobs, Services or other objects are ready.
Linked as wait_for.sh, the binary takes the same arguments without the word "wait".

Modes:
  pod        there is a pod, and each is Ready or has completed
  pod-we     as pod, but a pod that ended in error counts as done
  pod-wr     as pod-we, and at least one is Ready or has completed
  job        every Job has succeeded
  job-we     every Job has finished, either way
  job-wr     every Job has finished, each with a pod that succeeded
  service    the pods of every Service satisfy pod
  RESOURCE   every object is ready, by the rules for a template's children

Environment:
  WAIT_TIME               seconds between progress lines, retries and polls (default 2)
  MAX_RETRIES             retries for a missing Job or an API error (default 0)
  TREAT_ERRORS_AS_READY   1 turns the plain modes into -we, and 2 into -wr
  DEBUG                   1 explains on stderr, and 2 adds every request and event`,
		Example: `  jsonnet-controller wait job migrate -n shop --fail-fast
  jsonnet-controller wait pod -l'app in (web,api)' --timeout 5m
  jsonnet-controller wait deployment web`,
		// The progress lines repeat the arguments as they were typed.
		DisableFlagParsing: true,
		RunE:               w.run,
	}
	flags := cmd.Flags()
	w.selection.Bind(flags)
	flags.Var(&w.timeout, "timeout", "Give up after this long, such as 90s or 5m (default never)")
	flags.BoolVar(&w.failFast, "fail-fast", false, "Exit 1 as soon as something has failed, instead of waiting for its repair")
	w.connection.bind(flags)
	bindKubectlFlags(flags, &w.connection.overrides)
	return cmd
}

// bindKubectlFlags adds the rest of kubectl's connection flags, which wait_for.sh passed through.
func bindKubectlFlags(flags *pflag.FlagSet, overrides *clientcmd.ConfigOverrides) {
	names := clientcmd.RecommendedConfigOverrideFlags("")
	names.ClusterOverrideFlags.APIServer.ShortName = "s"
	kubectl := pflag.NewFlagSet("", pflag.ContinueOnError)
	clientcmd.BindOverrideFlags(overrides, kubectl, names)
	kubectl.String("cache-dir", "", "")
	kubectl.StringP("v", "v", "", "")
	kubectl.Bool("match-server-version", false, "")
	kubectl.VisitAll(func(flag *pflag.Flag) {
		flag.Hidden = !slices.Contains([]string{"server", "token", "as"}, flag.Name)
	})
	flags.AddFlagSet(kubectl)
}

var (
	namespaceWithSpace = regexp.MustCompile(`^(-n|--namespace)\s`)
	// flagAlone may take the next argument as its value.
	flagAlone = regexp.MustCompile(`^(-[nls]|--[^=]+)$`)
)

// splitLikeTheShell forgives what a script does by passing its later arguments on unquoted: a namespace in one
// argument with its flag, and an empty last argument.
func splitLikeTheShell(args []string) (split []string) {
	for i, arg := range args {
		switch {
		case namespaceWithSpace.MatchString(arg):
			split = append(split, strings.Fields(arg)...)
		case arg != "" || i < max(2, len(args)-1) || flagAlone.MatchString(args[i-1]):
			split = append(split, arg)
		}
	}
	return split
}

func (w *waitCommand) run(cmd *cobra.Command, args []string) error {
	args = splitLikeTheShell(args)
	if err := cmd.Flags().Parse(args); err != nil {
		return fmt.Errorf("%w; see --help", err)
	}
	if help, _ := cmd.Flags().GetBool("help"); help {
		return cmd.Help()
	}
	wanted, err := condition.New(cmd.Flags().Args(), w.selection)
	if err != nil {
		return fmt.Errorf("%w; see --help", err)
	}
	settings, err := readWaitEnvironment()
	if err != nil {
		return err
	}
	config, namespace, err := w.connection.load()
	if err != nil {
		return err
	}
	ctx := cmd.Context()
	if w.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, time.Duration(w.timeout), fmt.Errorf("timed out after %s", &w.timeout))
		defer cancel()
	}
	subject, stdout, stderr := waitSubject(args, cmd.Flags().Arg(0)), cmd.OutOrStdout(), cmd.ErrOrStderr()
	err = waiter.Waiter{
		Namespace: namespace, Interval: settings.interval, Retries: settings.retries, FailFast: w.failFast,
		OnTick:  func() { stamp(stdout, "Waiting for "+subject+"...") },
		OnError: func(err error) { stamp(stderr, "Retrying: "+err.Error()) },
		OnChange: func(verdict condition.Verdict) {
			if verdict.Failed && !w.failFast {
				stamp(stderr, verdict.Message+"; still waiting (--fail-fast would exit)")
			} else if settings.debug >= 1 {
				stamp(stderr, verdict.Message)
			}
		},
		OnTrace: func(message string) {
			if settings.debug >= 2 {
				stamp(stderr, message)
			}
		},
	}.Wait(ctx, config, wanted.Tolerating(settings.tolerance))
	if _, missing := errors.AsType[*waiter.MissingError](err); missing {
		return fmt.Errorf("%w; check the namespace, or raise MAX_RETRIES (now %d) to wait for it", err, settings.retries)
	}
	if err == nil {
		stamp(stdout, subject+" is ready.")
	}
	return err
}

func stamp(to io.Writer, line string) {
	fmt.Fprintf(to, "[%s] %s\n", time.Now().Format(time.DateTime), line)
}

// waitSubject repeats the arguments without the mode's -we or -wr, credentials, or flags that wait_for.sh lacked.
func waitSubject(args []string, mode string) string {
	var words []string
	for i := 0; i < len(args); i++ {
		switch name, _, hasValue := strings.Cut(args[i], "="); {
		case name == "--fail-fast":
		case name == "--timeout" || name == "--token" || name == "--password":
			if !hasValue {
				i++
			}
		case args[i] == mode:
			words = append(words, strings.TrimSuffix(strings.TrimSuffix(mode, "-we"), "-wr"))
			mode = ""
		default:
			words = append(words, args[i])
		}
	}
	return strings.Join(words, " ")
}

type waitEnvironment struct {
	interval       time.Duration
	retries, debug int
	tolerance      condition.Tolerance
}

func readWaitEnvironment() (e waitEnvironment, err error) {
	if e.interval, err = hook.ParseDelay(cmp.Or(os.Getenv("WAIT_TIME"), "2")); err != nil {
		return e, fmt.Errorf("WAIT_TIME is %q, but %w", os.Getenv("WAIT_TIME"), err)
	}
	// Zero is allowed, but must not flood the log or the server.
	e.interval = max(e.interval, 50*time.Millisecond)
	if e.retries, err = strconv.Atoi(cmp.Or(os.Getenv("MAX_RETRIES"), "0")); err != nil || e.retries < 0 {
		return e, fmt.Errorf("MAX_RETRIES is %q, but must be a whole number, 0 or more", os.Getenv("MAX_RETRIES"))
	}
	switch value := os.Getenv("TREAT_ERRORS_AS_READY"); value {
	case "", "0":
	case "1":
		e.tolerance = condition.WithErrors
	case "2":
		e.tolerance = condition.WithReady
	default:
		return e, fmt.Errorf("TREAT_ERRORS_AS_READY is %q, but must be 0, 1 or 2", value)
	}
	// Other programs give DEBUG other values, so one that is not a number is not for us.
	e.debug, _ = strconv.Atoi(os.Getenv("DEBUG"))
	return e, nil
}

// seconds is a duration flag that also takes a bare number, as shell scripts expect.
type seconds time.Duration

func (s *seconds) Type() string { return "duration" }

func (s *seconds) String() string {
	if *s == 0 {
		return "0"
	}
	return time.Duration(*s).String()
}

func (s *seconds) Set(text string) error {
	delay, err := hook.ParseDelay(text)
	*s = seconds(delay)
	return err
}
