package cli

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"os"
	"time"

	"github.com/go-logr/logr"
	"github.com/go-logr/zapr"
	"github.com/spf13/cobra"
	"go.uber.org/zap/zapcore"
	"golang.org/x/term"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/jsonnet-controller/jsonnet-controller/controllers"
	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
	"github.com/jsonnet-controller/jsonnet-controller/internal/project"
)

type runCommand struct {
	connection
	projectFlags
	options controllers.Options
	logging zap.Options

	leaderElect                                bool
	metricsAddress, probeAddress, pprofAddress string
}

func newRun() *cobra.Command {
	c := &runCommand{}
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Run the manager (the default command)",
		Long:  "Run the manager: render each watched object's template, apply and prune its children, and follow edits to the files.",
		Example: `  jsonnet-controller run
  jsonnet-controller run --watches operators/watches.json --namespace shop`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return c.run(cmd.Context()) },
	}
	flags := cmd.Flags()
	c.connection.bind(flags)
	c.projectFlags.bind(flags)
	c.projectFlags.bindLimits(flags)
	flags.StringSliceVarP(&c.options.Namespaces, "namespace", "n", nil, "Only watch this namespace; may be repeated (default all)")
	flags.StringVar(&c.options.Selector, "selector", "", "Be one shard: only work on the parents that match this label selector")
	flags.BoolVar(&c.options.InstallCRDs, "install-crds", true, "Apply each directory's CRD file")
	flags.BoolVar(&c.leaderElect, "leader-elect", false, "Only work while holding a lease, so that several replicas can run")
	flags.StringVar(&c.metricsAddress, "metrics-bind-address", "0", "Serve Prometheus metrics at this address; 0 is off")
	flags.StringVar(&c.probeAddress, "health-probe-bind-address", "0", "Serve /healthz and /readyz at this address; 0 is off")
	flags.StringVar(&c.pprofAddress, "pprof-bind-address", "0", "Serve Go profiles at this address, without authentication; 0 is off")
	zapFlags := flag.NewFlagSet("zap", flag.ContinueOnError)
	c.logging.BindFlags(zapFlags)
	flags.AddGoFlagSet(zapFlags)
	return cmd
}

func (c *runCommand) run(ctx context.Context) error {
	logger := c.logger()
	// The files come first, so that their mistakes show even without a cluster.
	if _, err := project.Load(c.watches, c.name()); err != nil {
		return err
	}
	shard, err := labels.Parse(c.options.Selector)
	if err != nil {
		return fmt.Errorf("--selector: %w", err)
	}
	config, namespace, err := c.connection.load()
	if err != nil {
		return err
	}
	lease := c.name()
	if !shard.Empty() {
		lease += "-" + object.Hash(shard.String())[:10]
	}
	mgr, err := manager.New(config, manager.Options{
		Logger:                        logger,
		Metrics:                       metricsserver.Options{BindAddress: c.metricsAddress},
		HealthProbeBindAddress:        c.probeAddress,
		PprofBindAddress:              c.pprofAddress,
		LeaderElection:                c.leaderElect,
		LeaderElectionID:              lease,
		LeaderElectionNamespace:       namespace,
		LeaderElectionReleaseOnCancel: true,
		GracefulShutdownTimeout:       new(20 * time.Second),
	})
	if err != nil {
		return err
	}
	c.options.Watches, c.options.ControllerName = c.watches, c.name()
	c.options.RenderTimeout, c.options.RenderMemory = c.renderTimeout, c.renderMemory.Value()
	if err := cmp.Or(mgr.AddHealthzCheck("ping", healthz.Ping), controllers.Setup(ctx, mgr, c.options)); err != nil {
		return err
	}
	return mgr.Start(ctx)
}

// logger writes for people on a terminal and JSON elsewhere, unless a --zap flag says otherwise.
func (c *runCommand) logger() logr.Logger {
	// An error here is a user's template or cluster, so a Go stack would only be noise.
	if c.logging.StacktraceLevel == nil {
		c.logging.StacktraceLevel = zapcore.PanicLevel
	}
	options := []zap.Opts{zap.UseFlagOptions(&c.logging)}
	if c.logging.NewEncoder == nil && term.IsTerminal(int(os.Stderr.Fd())) {
		options = append(options, zap.ConsoleEncoder(func(e *zapcore.EncoderConfig) { e.EncodeTime = zapcore.TimeEncoderOfLayout(time.TimeOnly) }))
	}
	logger := zapr.NewLogger(zap.NewRaw(options...))
	log.SetLogger(logger)
	klog.SetLogger(logger)
	return logger
}
