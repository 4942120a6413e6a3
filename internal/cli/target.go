package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/jsonnet-controller/jsonnet-controller/internal/cluster"
	"github.com/jsonnet-controller/jsonnet-controller/internal/inventory"
	"github.com/jsonnet-controller/jsonnet-controller/internal/kinds"
	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
	"github.com/jsonnet-controller/jsonnet-controller/internal/parents"
)

// targetFlags belong to the commands that take RESOURCE[/NAME].
type targetFlags struct {
	connection
	allNamespaces bool
}

// bindOne is for commands that need a NAME.
func (t *targetFlags) bindOne(cmd *cobra.Command) {
	t.bind(cmd.Flags())
	t.bindNamespace(cmd.Flags())
	cmd.Args, cmd.ValidArgsFunction = usage(cobra.RangeArgs(1, 2)), cobra.NoFileCompletions
}

// bindMany is for commands that cover every namespace unless they are given a NAME or -n.
func (t *targetFlags) bindMany(cmd *cobra.Command) {
	t.bindOne(cmd)
	cmd.Flag("namespace").Usage = "The namespace (default all, or with a NAME the kubeconfig's)"
	cmd.Flags().BoolVarP(&t.allNamespaces, "all-namespaces", "A", false, "Cover every namespace, which is the default without a NAME")
}

// find returns what the arguments name. The parts of its Ref that they leave open are empty.
func (t *targetFlags) find(ctx context.Context, args []string) (p parents.Parent, err error) {
	resource, name, err := splitTarget(args)
	if err != nil {
		return p, err
	}
	if t.allNamespaces && name != "" {
		return p, errors.New("a NAME is in one namespace; leave out -A, or the name")
	}
	config, namespace, err := t.load()
	if err != nil {
		return p, err
	}
	if p.Client, err = cluster.New(config); err != nil {
		return p, err
	}
	if resource != "" {
		p.Resource, err = p.Client.Resolve(ctx, resource)
	}
	if t.allNamespaces || name == "" && t.overrides.Context.Namespace == "" || resource != "" && !p.Resource.Namespaced {
		namespace = ""
	}
	p.Ref = object.Ref{Group: p.Resource.Group, Kind: p.Resource.Kind, Namespace: namespace, Name: name}
	return p, err
}

// findOne insists on a name.
func (t *targetFlags) findOne(ctx context.Context, args []string) (parents.Parent, error) {
	if resource, name, err := splitTarget(args); err == nil && name == "" {
		return parents.Parent{}, fmt.Errorf("say which one, as in %s/NAME", resource)
	}
	return t.find(ctx, args)
}

// splitTarget takes "webapp/hello", "webapp hello" and "apps/v1/Deployment/web", each with or without the name.
func splitTarget(args []string) (resource, name string, err error) {
	if len(args) == 0 {
		return "", "", nil
	}
	resource, name, named := kinds.CutName(args[0])
	if len(args) > 1 {
		resource, name, named = args[0], args[1], true
	}
	if named && !inventory.IsPathSegment(name) {
		return "", "", fmt.Errorf("%q is not a name; write RESOURCE/NAME, as in webapp/hello", name)
	}
	return resource, name, kinds.CheckSpelling(resource)
}
