package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"flag"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/jsonnet-controller/jsonnet-controller/controllers"
	"github.com/jsonnet-controller/jsonnet-controller/internal/metrics"
	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
	"github.com/jsonnet-controller/jsonnet-controller/internal/project"
	"github.com/jsonnet-controller/jsonnet-controller/pkg/watches"
)

type runCommand struct {
	connection
	projectFlags
	options controllers.Options
	logging zap.Options

	leaderElect, secureMetrics                 bool
	leaseName, leaseNamespace, metricsCerts    string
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
	c.bindLimits(flags)
	flags.StringSliceVarP(&c.options.Namespaces, "namespace", "n", nil, "Only watch this namespace; may be repeated (default all)")
	flags.StringVar(&c.options.Selector, "selector", "", "Be one shard: only work on the parents that match this label selector")
	flags.BoolVar(&c.options.InstallCRDs, "install-crds", true, "Apply each directory's CRD file")
	flags.BoolVar(&c.leaderElect, "leader-elect", false, "Only work while holding a lease, so that several replicas can run")
	flags.StringVar(&c.leaseName, "leader-election-id", "", "The lease's name, before a shard's suffix (default the controller name)")
	flags.StringVar(&c.leaseNamespace, "leader-election-namespace", "", "The lease's namespace (default the pod's or the kubeconfig's)")
	flags.StringVar(&c.metricsAddress, "metrics-bind-address", "0", "Serve Prometheus metrics at this address; 0 is off")
	flags.BoolVar(&c.secureMetrics, "metrics-secure", false, "Serve metrics over HTTPS, and only to those whom RBAC allows to get /metrics")
	flags.StringVar(&c.metricsCerts, "metrics-cert-path", "", "A directory with tls.crt and tls.key for --metrics-secure (default a self-signed certificate)")
	flags.StringVar(&c.probeAddress, "health-probe-bind-address", "0", "Serve /healthz and /readyz at this address; 0 is off")
	flags.StringVar(&c.pprofAddress, "pprof-bind-address", "0", "Serve Go profiles at this address, without authentication; 0 is off")
	zapFlags := flag.NewFlagSet("zap", flag.ContinueOnError)
	c.logging.BindFlags(zapFlags)
	flags.AddGoFlagSet(zapFlags)
	return cmd
}

func (c *runCommand) run(ctx context.Context) error {
	mgr, err := c.newManager(managerLogger(ctx, c.logging))
	if err != nil {
		// Mistakes in the files show even without a kubeconfig.
		_, mistakes := project.Load(c.watches, c.name())
		return cmp.Or(mistakes, err)
	}
	c.options.Watches, c.options.ControllerName = c.watches, c.name()
	c.options.RenderTimeout, c.options.RenderMemory = c.renderTimeout, c.renderMemory.Value()
	if err := cmp.Or(mgr.AddHealthzCheck("ping", healthz.Ping), controllers.Setup(ctx, mgr, c.options)); err != nil {
		return err
	}
	return mgr.Start(ctx)
}

func (c *runCommand) newManager(logger logr.Logger) (manager.Manager, error) {
	shard, err := labels.Parse(c.options.Selector)
	if err != nil {
		return nil, fmt.Errorf("--selector: %w", err)
	}
	if c.leaseNamespace != "" && len(validation.IsDNS1123Label(c.leaseNamespace)) > 0 {
		return nil, fmt.Errorf("--leader-election-namespace: %q is not a namespace name; use lower-case letters, digits and '-'", c.leaseNamespace)
	}
	serving, err := c.metricsOptions()
	if err != nil {
		return nil, err
	}
	config, namespace, err := c.load()
	if err != nil {
		return nil, err
	}
	return manager.New(config, manager.Options{
		Logger:                        logger,
		Metrics:                       serving,
		HealthProbeBindAddress:        c.probeAddress,
		PprofBindAddress:              c.pprofAddress,
		LeaderElection:                c.leaderElect,
		LeaderElectionID:              leaseName(cmp.Or(c.leaseName, c.name()), shard),
		LeaderElectionNamespace:       cmp.Or(c.leaseNamespace, namespace),
		LeaderElectionLabels:          map[string]string{"app.kubernetes.io/name": watches.DefaultName},
		LeaderElectionReleaseOnCancel: true,
		// A standby looks at the lease every 1 to 2.2 of these, which is how long a hand-over takes.
		RetryPeriod: new(time.Second),
		// This leaves time to release the lease within a pod's default grace period of 30 seconds.
		GracefulShutdownTimeout: new(20 * time.Second),
	})
}

func (c *runCommand) metricsOptions() (metricsserver.Options, error) {
	options := metricsserver.Options{BindAddress: c.metricsAddress, SecureServing: c.secureMetrics, CertDir: c.metricsCerts}
	if c.secureMetrics {
		options.FilterProvider = metrics.Guard
	}
	if c.metricsCerts == "" {
		return options, nil
	}
	if !c.secureMetrics {
		return options, errors.New("--metrics-cert-path has no effect without --metrics-secure; pass both")
	}
	// controller-runtime would quietly fall back on a self-signed certificate.
	if _, err := tls.LoadX509KeyPair(filepath.Join(c.metricsCerts, "tls.crt"), filepath.Join(c.metricsCerts, "tls.key")); err != nil {
		return options, fmt.Errorf("--metrics-cert-path must hold tls.crt and tls.key: %w", err)
	}
	return options, nil
}

var notInLeaseName = regexp.MustCompile(`[^a-z0-9]+`)

// leaseName gives each name and shard a valid lease of its own. A controller name may hold capitals and
// underscores, which a lease's may not.
func leaseName(name string, shard labels.Selector) string {
	if len(name) > validation.DNS1123LabelMaxLength || len(validation.IsDNS1123Subdomain(name)) > 0 {
		readable := notInLeaseName.ReplaceAllString(strings.ToLower(name), "-")
		readable = readable[:min(len(readable), validation.DNS1123LabelMaxLength)]
		name = strings.TrimLeft(readable+"-"+object.Hash(name)[:10], "-")
	}
	if !shard.Empty() {
		name += "-" + object.Hash(shard.String())[:10]
	}
	return name
}
