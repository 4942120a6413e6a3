package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"

	"github.com/jsonnet-controller/jsonnet-controller/internal/kinds"
)

// missInterval keeps a thousand parents that ask for one missing kind from causing a thousand refreshes.
const missInterval = 500 * time.Millisecond

// catalog caches discovery. It is refreshed when something is not found in it, and never while all is well.
type catalog struct {
	current    atomic.Pointer[discovered]
	refreshing chan struct{}
}

type discovered struct {
	*kinds.Set
	asked time.Time
	// failed has the groups whose discovery is down.
	failed  map[string]error
	expired atomic.Bool
}

func (c *catalog) expire() {
	if d := c.current.Load(); d != nil {
		d.expired.Store(true)
	}
}

// discover returns an answer to a request that was made after the given time.
func (c *Client) discover(ctx context.Context, after time.Time) (*discovered, error) {
	usable := func() *discovered {
		if d := c.catalog.current.Load(); d != nil && d.asked.After(after) && (!d.expired.Load() || time.Since(d.asked) < missInterval) {
			return d
		}
		return nil
	}
	if d := usable(); d != nil {
		return d, nil
	}
	select {
	case c.catalog.refreshing <- struct{}{}:
		defer func() { <-c.catalog.refreshing }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if d := usable(); d != nil {
		return d, nil
	}
	d := &discovered{asked: time.Now(), failed: map[string]error{}}
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	groups, lists, err := c.discovery.ServerGroupsAndResourcesWithContext(ctx)
	if failed, partial := discovery.GroupDiscoveryFailedErrorGroups(err); partial {
		for version, err := range failed {
			d.failed[version.Group] = err
		}
	} else if err != nil {
		return nil, fmt.Errorf("asking the API server what it serves: %w", err)
	}
	d.Set = kinds.NewSet(resources(groups, lists))
	c.catalog.current.Store(d)
	return d, nil
}

func resources(groups []*metav1.APIGroup, lists []*metav1.APIResourceList) []kinds.Resource {
	byVersion := map[string][]metav1.APIResource{}
	for _, list := range lists {
		byVersion[list.GroupVersion] = list.APIResources
	}
	var all []kinds.Resource
	for _, group := range groups {
		// Versions come in order of preference.
		for _, version := range group.Versions {
			served := byVersion[version.GroupVersion]
			for _, r := range served {
				if strings.Contains(r.Name, "/") {
					continue
				}
				all = append(all, kinds.Resource{
					Group: group.Name, Version: version.Version, Kind: r.Kind,
					Plural: r.Name, Singular: r.SingularName, Short: r.ShortNames,
					Namespaced: r.Namespaced, Watchable: slices.Contains(r.Verbs, "watch"),
					HasStatus: slices.ContainsFunc(served, func(sub metav1.APIResource) bool { return sub.Name == r.Name+"/status" }),
				})
			}
		}
	}
	return all
}

// Refresh makes later answers at least as new as the given age.
func (c *Client) Refresh(ctx context.Context, age time.Duration) error {
	_, err := c.discover(ctx, time.Now().Add(-age))
	return err
}

// find tries the cached answer, and then one from after the given time.
func (c *Client) find(ctx context.Context, fresh time.Time, in func(*discovered) (kinds.Resource, error)) (r kinds.Resource, err error) {
	for _, after := range []time.Time{{}, fresh} {
		var d *discovered
		if d, err = c.discover(ctx, after); err != nil {
			return r, err
		}
		if r, err = in(d); err == nil {
			break
		}
	}
	return r, err
}

// Resolve finds a resource by any spelling.
func (c *Client) Resolve(ctx context.Context, name string) (kinds.Resource, error) {
	return c.find(ctx, time.Now().Add(-missInterval), func(d *discovered) (kinds.Resource, error) { return d.Resolve(name) })
}

// Kind finds a kind at one version, or at its preferred one if version is empty. An outage is not ErrNotServed.
func (c *Client) Kind(ctx context.Context, kind schema.GroupKind, version string) (kinds.Resource, error) {
	return c.find(ctx, time.Now().Add(-missInterval), func(d *discovered) (kinds.Resource, error) { return d.kind(kind, version) })
}

func (d *discovered) kind(kind schema.GroupKind, version string) (kinds.Resource, error) {
	r, err := d.Kind(kind, version)
	if outage := d.failed[kind.Group]; err != nil && outage != nil {
		return r, fmt.Errorf("the API group %s is unavailable: %w", kind.Group, outage)
	}
	return r, err
}
