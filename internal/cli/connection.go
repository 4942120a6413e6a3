package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// connection holds kubectl's flags for reaching a cluster.
type connection struct {
	kubeconfig string
	overrides  clientcmd.ConfigOverrides
}

// bind adds --kubeconfig and --context.
func (c *connection) bind(flags *pflag.FlagSet) {
	flags.StringVar(&c.kubeconfig, "kubeconfig", "", "Path to the kubeconfig file (default $KUBECONFIG, then ~/.kube/config, then the pod's service account)")
	flags.StringVar(&c.overrides.CurrentContext, "context", "", "The kubeconfig context to use")
}

// bindNamespace adds -n, for commands that work in one namespace.
func (c *connection) bindNamespace(flags *pflag.FlagSet) {
	flags.StringVarP(&c.overrides.Context.Namespace, "namespace", "n", "", "The namespace (default the kubeconfig's)")
}

// load returns the client configuration and the namespace that kubectl would use.
func (c *connection) load() (*rest.Config, string, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = c.kubeconfig
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &c.overrides)
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, "", errors.New("no cluster is configured: set $KUBECONFIG or pass --kubeconfig")
	}
	if err != nil {
		return nil, "", fmt.Errorf("reading the kubeconfig: %w", err)
	}
	namespace, _, err := loader.Namespace()
	if err != nil {
		return nil, "", fmt.Errorf("reading the kubeconfig: %w", err)
	}
	config.UserAgent = "jsonnet-controller/" + buildVersion()
	// The API server's priority and fairness does the throttling.
	config.QPS = -1
	return config, namespace, nil
}
