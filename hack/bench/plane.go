package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/kubernetes"

	"github.com/jsonnet-controller/jsonnet-controller/internal/cache"
	"github.com/jsonnet-controller/jsonnet-controller/internal/cluster"
	"github.com/jsonnet-controller/jsonnet-controller/internal/devcluster"
	"github.com/jsonnet-controller/jsonnet-controller/internal/kinds"
	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
	"github.com/jsonnet-controller/jsonnet-controller/internal/testenv"
)

const (
	namespace = "default"
	workers   = 16
	parents   = "apps.bench.example.com"
)

// plane is a fresh control plane, with a client that has nothing between it and the wire.
type plane struct {
	*devcluster.Cluster
	client    *cluster.Client
	resources map[string]kinds.Resource
	// stores show the objects of each kind, and changed is signalled whenever one of them does.
	stores  map[string]*cache.Handle
	changed chan struct{}

	mu sync.Mutex
	// created counts children, and reported the parents that have a status.
	created, reported int
}

func startPlane(ctx context.Context) (p *plane, err error) {
	p = &plane{resources: map[string]kinds.Resource{}, stores: map[string]*cache.Handle{}, changed: make(chan struct{}, 1)}
	if p.Cluster, err = devcluster.Start(); err != nil {
		return nil, err
	}
	if err := p.prepare(ctx); err != nil {
		return nil, errors.Join(err, p.stop())
	}
	return p, nil
}

func (p *plane) prepare(ctx context.Context) (err error) {
	if err := (&testenv.Env{Cluster: p.Cluster}).InstallCRDs(testenv.CRD("bench.example.com", "App", "Namespaced", true)); err != nil {
		return err
	}
	if p.client, err = cluster.New(p.Config); err != nil {
		return err
	}
	hub := cache.NewHub(p.client)
	for kind, name := range map[string]string{"ConfigMap": "v1/ConfigMap", "Service": "v1/Service", "Deployment": "deployments.apps", "App": parents, "Secret": "v1/Secret"} {
		if p.resources[kind], err = p.client.Resolve(ctx, name); err != nil {
			return err
		}
		p.stores[kind] = hub.Acquire(cluster.Selection{Resource: p.resources[kind], Namespace: namespace, Fields: "metadata.name!=kubernetes"}, p.observe)
		if err := p.stores[kind].Loaded(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (p *plane) observe(change cache.Change) {
	p.mu.Lock()
	if change.New.Kind != "App" && change.Old == nil {
		p.created++
	} else if change.New.Kind == "App" && change.Old != nil && change.Old.StatusJSON() == nil && change.New.StatusJSON() != nil {
		p.reported++
	}
	p.mu.Unlock()
	select {
	case p.changed <- struct{}{}:
	default:
	}
}

func (p *plane) stop() error {
	for _, store := range p.stores {
		store.Release()
	}
	return p.Stop()
}

// await checks done after every change.
func (p *plane) await(ctx context.Context, done func() bool) error {
	ctx, cancel := context.WithTimeout(ctx, 20*time.Minute)
	defer cancel()
	for {
		p.mu.Lock()
		ok := done()
		p.mu.Unlock()
		if ok {
			return nil
		}
		select {
		case <-p.changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (p *plane) apply(ctx context.Context, content map[string]any) error {
	meta := content["metadata"].(map[string]any)
	ref := object.Ref{Namespace: namespace, Name: meta["name"].(string)}
	if other, ok := meta["namespace"].(string); ok {
		ref.Namespace = other
	}
	_, err := p.client.Apply(ctx, p.resources[content["kind"].(string)], ref, content, cluster.Write{Manager: "bench"})
	return err
}

func (p *plane) applyAll(ctx context.Context, objects []map[string]any) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(workers)
	for _, content := range objects {
		group.Go(func() error { return p.apply(ctx, content) })
	}
	return group.Wait()
}

// requests returns the API server's own count of reads and writes of single parents, children and Events.
func (p *plane) requests(ctx context.Context) (reads, writes float64, err error) {
	page, err := kubernetes.NewForConfigOrDie(p.Config).RESTClient().Get().AbsPath("/metrics").DoRaw(ctx)
	for _, resource := range []string{"apps", "configmaps", "services", "deployments", "events"} {
		count := func(verb string) float64 {
			return testenv.Metrics(page).Sum("apiserver_request_total", fmt.Sprintf(`,resource=%q`, resource), fmt.Sprintf(`verb=%q`, verb))
		}
		reads += count("GET")
		writes += count("APPLY") + count("PATCH") + count("POST") + count("PUT") + count("DELETE")
	}
	return reads, writes, err
}

func nameOf(i int) string { return fmt.Sprintf("app-%05d", i) }

func plain(apiVersion, kind, name, field, message string) map[string]any {
	return map[string]any{"apiVersion": apiVersion, "kind": kind, "metadata": map[string]any{"name": name}, field: map[string]any{"message": message}}
}

func parent(i int, message string) map[string]any {
	return plain("bench.example.com/v1", "App", nameOf(i), "spec", message)
}

// data returns a key of a parent's ConfigMap, as last seen.
func (p *plane) data(i int, key string) any {
	data, _ := p.stores["ConfigMap"].Get(namespace, nameOf(i)).Body()["data"].(map[string]any)
	return data[key]
}
