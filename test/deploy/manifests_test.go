package deploy_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/jsonnet-controller/jsonnet-controller/internal/source"
	"github.com/jsonnet-controller/jsonnet-controller/internal/testenv"
)

// permissions lists each rule as "NAMESPACE RESOURCE.GROUP NAMES VERBS", with "all" for the ClusterRole's.
func permissions(t *testing.T, stream string) (lines []string) {
	documents, err := source.Documents([]byte(stream))
	testenv.Must(t, err)
	for _, document := range documents {
		role := rbacv1.Role{}
		testenv.Must(t, runtime.DefaultUnstructuredConverter.FromUnstructured(document, &role))
		if role.Namespace == "" {
			role.Namespace = "all"
		}
		for _, rule := range role.Rules {
			for _, resource := range rule.Resources {
				words := slices.Concat([]string{role.Namespace, strings.TrimSuffix(resource+"."+rule.APIGroups[0], ".")}, rule.ResourceNames, []string{strings.Join(rule.Verbs, ",")})
				lines = append(lines, strings.Join(words, " "))
			}
		}
	}
	return lines
}

func TestManifestsGrantsNoMoreThanIsNeeded(t *testing.T) {
	t.Parallel()
	const (
		parent = "get,list,patch,watch"
		child  = "create,delete,get,list,patch,watch"
		read   = "get,list,watch"
	)
	inShop := func(more ...string) []string {
		return append(more, "shop configmaps "+parent, "shop events create,patch")
	}
	const confined = `"resource": "cm", "namespaces": ["shop"]`
	for name, c := range map[string]struct {
		watch, manifest, args string
		files                 map[string]string
		want                  []string
		warning               string
	}{
		"a CRD, by name": {
			watch: `"resource": "widgets", "children": []`, args: "--namespace shop",
			files: map[string]string{"app/crd.jsonnet": `(import 'controller.libsonnet').crd('Widget', 'example.com', spec={})`},
			want: []string{"all customresourcedefinitions.apiextensions.k8s.io widgets.example.com create,get,patch",
				"shop widgets.example.com " + parent, "shop widgets/status.example.com patch", "shop events create,patch"},
		},
		"a cluster-scoped parent": {
			watch: `"resource": "ns", "namespaces": ["shop"], "children": ["quota"], "prune": false`,
			want:  []string{"all namespaces " + parent, "all resourcequotas create,get,list,patch,watch", "default events create,patch"},
		},
		"a hook, which may edit the status": {
			watch: `"resource": "deploy", "children": []`, files: map[string]string{"app/hook": "#!/bin/sh\n"},
			want: []string{"all deployments.apps " + parent, "all deployments/status.apps patch", "all events create,patch"},
		},
		"look-ups in every namespace": {
			watch: confined + `, "children": ["svc"], "reads": ["svc", "nodes"], "readNamespaces": ["*"]`,
			want:  inShop("all services "+read, "all nodes "+read, "shop services create,delete,patch"),
		},
		"someone else's CRD": {
			watch: confined + `, "children": ["cert-manager.io/v1/Certificate"]`,
			want:  inShop("shop certificates.cert-manager.io " + child), warning: "is taken to be namespaced",
		},
		"nothing to infer from": {watch: confined, want: inShop(), warning: "may create nothing"},
		"a handler's object": {
			watch: confined, files: map[string]string{"app/ondelete/a.jsonnet": `{apiVersion: 'v1', kind: 'Pod', metadata: {generateName: 'a-'}}`},
			want: inShop("shop pods create", "shop namespaces shop get"), warning: `inferred from the fixtures as ["v1/Pod"]`,
		},
		"a computed namespace": {
			watch: confined + `, "children": ["secrets"]`, manifest: `kube.Secret('a') { metadata+: { namespace: controller.name } }`,
			want: inShop("all secrets " + child), warning: "its rule is for all namespaces",
		},
		"wait-for a service elsewhere": {
			watch: confined + `, "children": ["secrets"]`, manifest: `kube.Secret('a') + controller.waitFor('service db -n data')`,
			want: inShop("shop secrets "+child, "data services "+read, "data pods "+read),
		},
		"wait-for that no fixture shows": {
			watch: confined + `, "children": []`, manifest: `if false then controller.waitFor('job a')`,
			want: inShop(), warning: "no fixture renders one",
		},
		"a role with a wildcard": {
			watch: confined + `, "children": ["roles"]`, manifest: `kube.Role('a') { rules: [{ apiGroups: [''], resources: ['*'], verbs: ['get'] }] }`,
			want: inShop("shop roles.rbac.authorization.k8s.io " + child), warning: "has a wildcard",
		},
		"a binding that no fixture shows": {
			watch: confined + `, "children": ["rolebindings"]`,
			want:  inShop("shop rolebindings.rbac.authorization.k8s.io " + child), warning: "no fixture renders a RoleBinding",
		},
	} {
		t.Run(name, func(t *testing.T) {
			files := map[string]string{
				"watches.json":         fmt.Sprintf(`[{"directory": "app", %s}]`, c.watch),
				"app/manifest.jsonnet": "local controller = import 'controller.libsonnet', kube = import 'kube.libsonnet'; [" + c.manifest + "]",
			}
			if strings.HasPrefix(c.watch, confined) {
				files["app/tests/a.yaml"] = "{apiVersion: v1, kind: ConfigMap, metadata: {name: sample, namespace: shop}}"
			}
			for path, content := range c.files {
				files[path] = content
			}
			p := testenv.Start(t, env.Command(t, "jsonnet-controller", append([]string{"manifests", "--watches", project(t, files)}, strings.Fields(c.args)...)...))
			got := permissions(t, succeed(t, p))
			slices.Sort(got)
			if slices.Sort(c.want); !slices.Equal(got, c.want) {
				t.Errorf("got:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(c.want, "\n"))
			}
			if !strings.Contains(p.Stderr(), c.warning) || c.warning == "" && p.Stderr() != "" {
				t.Errorf("want the warning %q", c.warning)
			}
		})
	}
}

func TestManifestsRefusesWhatItCannotWorkOut(t *testing.T) {
	t.Parallel()
	watches := project(t, map[string]string{"watches.json": `[{"resource": "cm", "directory": "app", "children": ["widgets"]}]`, "app/manifest.jsonnet": "[]"})
	for args, message := range map[string]string{
		"":                        `watches.json:1: "widgets" is neither built in nor defined`,
		"--only roles":            "must be crds or rbac",
		"--service-account alone": "must be NAMESPACE/NAME",
		"--namespace *":           "is not a namespace name",
	} {
		refused(t, testenv.Start(t, env.Command(t, "jsonnet-controller", append([]string{"manifests", "--watches", watches}, strings.Fields(args)...)...)), message)
	}
}
