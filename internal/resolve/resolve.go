// Package resolve finds the resource that a name on the command line means.
package resolve

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
)

// Resource is something that the API server serves.
type Resource struct {
	schema.GroupVersionResource
	Namespaced, HasStatus bool
}

// Name takes kubectl's spellings of a resource, and GROUP/VERSION/KIND.
func Name(ctx context.Context, config *rest.Config, name string) (Resource, error) {
	direct, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return Resource{}, err
	}
	client := memory.NewMemCacheClientWithContext(direct)
	groups, err := restmapper.GetAPIGroupResourcesWithContext(ctx, client)
	if err != nil {
		return Resource{}, fmt.Errorf("asking the API server what it serves: %w", err)
	}
	mapper := restmapper.NewShortcutExpanderWithContext(restmapper.NewDiscoveryRESTMapperWithContext(groups), client, nil)
	for _, candidate := range candidates(strings.ToLower(name)) {
		found, err := mapper.ResourceForWithContext(ctx, candidate)
		if err != nil || strings.Contains(name, "/") && found.GroupVersion() != candidate.GroupVersion() {
			continue
		}
		group := groups[slices.IndexFunc(groups, func(g *restmapper.APIGroupResources) bool { return g.Group.Name == found.Group })]
		served := group.VersionedResources[found.Version]
		return Resource{
			GroupVersionResource: found,
			Namespaced:           slices.ContainsFunc(served, func(r metav1.APIResource) bool { return r.Name == found.Resource && r.Namespaced }),
			HasStatus:            slices.ContainsFunc(served, func(r metav1.APIResource) bool { return r.Name == found.Resource+"/status" }),
		}, nil
	}
	return Resource{}, fmt.Errorf("resource %q is not served; check the spelling, or install its CRD", name)
}

func candidates(name string) []schema.GroupVersionResource {
	if at := strings.LastIndex(name, "/"); at >= 0 {
		version, err := schema.ParseGroupVersion(name[:at])
		if err != nil {
			return nil
		}
		return []schema.GroupVersionResource{version.WithResource(name[at+1:])}
	}
	versioned, unversioned := schema.ParseResourceArg(name)
	if versioned != nil {
		return []schema.GroupVersionResource{*versioned, unversioned.WithVersion("")}
	}
	return []schema.GroupVersionResource{unversioned.WithVersion("")}
}
