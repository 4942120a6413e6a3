package cli

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/jsonnet-controller/jsonnet-controller/internal/display"
	"github.com/jsonnet-controller/jsonnet-controller/internal/offline"
	"github.com/jsonnet-controller/jsonnet-controller/internal/rbac"
)

type manifestsCommand struct {
	projectFlags
	options       rbac.Options
	account, only string
}

func newManifests() *cobra.Command {
	c := &manifestsCommand{}
	cmd := &cobra.Command{
		Use:   "manifests",
		Short: "Print the CRDs and the least RBAC that the watches need, with no cluster",
		Long: `Print the CRDs and the least RBAC that the watches need, with no cluster.

The rules come from each watch's resource, children and reads. The fixtures add what only rendering shows: wait-for,
roles and role bindings, other namespaces, and the children of a watch that lists none. So a fixture that fails
to render is an error, unless it expects to. The roles have the controller's name. What --leader-elect and
--metrics-secure need is in config/rbac.`,
		Example: `  jsonnet-controller manifests
  jsonnet-controller manifests --only rbac --namespace shop --service-account shop/operator`,
		Args: usage(cobra.NoArgs),
		RunE: func(cmd *cobra.Command, _ []string) error {
			account, err := c.check()
			if err != nil {
				return err
			}
			return c.withTemplates(cmd, func(ctx context.Context, p *offline.Project) error { return c.run(ctx, cmd, p, account) })
		},
	}
	flags := cmd.Flags()
	c.bind(flags)
	c.bindLimits(flags)
	flags.StringSliceVarP(&c.options.Namespaces, "namespace", "n", nil, "For a manager that only watches this namespace; may be repeated (default all)")
	flags.BoolVar(&c.options.InstallCRDs, "install-crds", true, "For a manager that applies each directory's CRD file")
	flags.StringVar(&c.account, "service-account", "jsonnet-controller-system/jsonnet-controller", "The NAMESPACE/NAME to bind the roles to")
	flags.StringVar(&c.only, "only", "", "Print just the crds, or just the rbac")
	return cmd
}

// check returns the service account.
func (c *manifestsCommand) check() (account types.NamespacedName, err error) {
	if c.only != "" && c.only != "crds" && c.only != "rbac" {
		return account, fmt.Errorf("--only must be crds or rbac, not %q", c.only)
	}
	for _, namespace := range c.options.Namespaces {
		if len(validation.IsDNS1123Label(namespace)) > 0 {
			return account, fmt.Errorf("--namespace: %q is not a namespace name; use lower-case letters, digits and '-'", namespace)
		}
	}
	account.Namespace, account.Name, _ = strings.Cut(c.account, "/")
	if len(validation.IsDNS1123Label(account.Namespace))+len(validation.IsDNS1123Subdomain(account.Name)) > 0 {
		return account, fmt.Errorf("--service-account must be NAMESPACE/NAME, such as shop/operator, not %q", c.account)
	}
	return account, nil
}

func (c *manifestsCommand) run(ctx context.Context, cmd *cobra.Command, p *offline.Project, account types.NamespacedName) error {
	var documents []map[string]any
	if c.only != "rbac" {
		documents = append(documents, p.CRDs...)
	}
	if c.only != "crds" {
		// What the fixtures trace or drop is for `test` to report.
		p.Note, c.options.Watches = nil, c.watches
		policy, err := rbac.Derive(ctx, p, c.options)
		if err != nil {
			return err
		}
		for _, warning := range policy.Warnings {
			cmd.PrintErrln("Warning:", warning)
		}
		for _, role := range policy.Objects(c.name(), account) {
			document, err := runtime.DefaultUnstructuredConverter.ToUnstructured(role)
			if err != nil {
				return err
			}
			documents = append(documents, document)
		}
	}
	text, err := display.YAML(documents...)
	if err == nil {
		_, err = io.WriteString(cmd.OutOrStdout(), text)
	}
	return err
}
