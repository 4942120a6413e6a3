package controllers

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/jsonnet-controller/jsonnet-controller/internal/apply"
	"github.com/jsonnet-controller/jsonnet-controller/internal/cache"
	"github.com/jsonnet-controller/jsonnet-controller/internal/engine"
	"github.com/jsonnet-controller/jsonnet-controller/internal/kinds"
	"github.com/jsonnet-controller/jsonnet-controller/internal/lookup"
	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
	"github.com/jsonnet-controller/jsonnet-controller/internal/plan"
	"github.com/jsonnet-controller/jsonnet-controller/internal/source"
	"github.com/jsonnet-controller/jsonnet-controller/internal/template"
)

// access is how the renderer and the applier reach the caches and the workers on a pass's behalf.
type access struct{ *pass }

func (p *pass) session() lookup.Session {
	return lookup.Session{Source: access{p}, Watch: p.watch.Watch, Parent: p.parent.Ref(), Inventory: p.inventory, Defaults: p.schemas.Defaulted}
}

func (p *pass) renderer(ctx context.Context) template.Renderer {
	return template.Renderer{
		Runner: access{p}, Directory: p.templates, Parent: p.schemas.Defaulted(p.parent), Lookups: p.session(), Secrets: &p.secrets,
		Trace: func(text string) { p.logger().Info(text) },
		Scope: plan.Scope{Parent: p.parent.Ref(), Allowed: p.watch.Children,
			Kind: func(kind schema.GroupKind, version string) (kinds.Resource, error) {
				return p.client.Kind(ctx, kind, version)
			}},
	}
}

func (p *pass) applier() *apply.Applier {
	a := &apply.Applier{Client: p.client, Cache: access{p}, Policy: p.policy, Known: p.known,
		Ownership: p.memory.ownership, Reader: p.session(), Confirm: p.confirmParent}
	if events := p.inventory.Events; events.Manifest != "" && !events.SecretChanged && p.templates.Has(source.OnChange) {
		a.BeforeSecretChange = p.recordSecretChange
	}
	return a
}

func (p *pass) confirmParent(ctx context.Context) error {
	live, err := p.client.Get(ctx, p.resource, p.key.Namespace, p.key.Name)
	p.readMu.Lock()
	defer p.readMu.Unlock()
	if err == nil && (live == nil || live.Intent() != p.parent.Intent()) {
		return errStale
	}
	return err
}

// Run implements template.Runner.
func (a access) Run(ctx context.Context, job engine.Job) (engine.Result, error) {
	if a.fault != nil {
		return engine.Result{}, a.fault
	}
	m := a.memory
	// An edit earns another try in the light lane, or a mended parent would queue behind runaways.
	job.Heavy, job.Impatient = m.heavy[job.File] && !a.edited, true
	started := time.Now()
	result, err := a.pool.Run(ctx, job)
	killed, _ := errors.AsType[*engine.Error](err)
	if !errors.Is(err, engine.ErrBusy) {
		a.measure.Rendered(time.Since(started).Seconds())
	}
	if errors.Is(err, engine.ErrBusy) || result.Heavy || killed != nil && killed.Heavy {
		put(&m.heavy, job.File, true)
	} else {
		remove(&m.heavy, job.File)
	}
	m.readsStatus = m.readsStatus || result.ReadObject
	return result, err
}

// Resolve implements lookup.Source.
func (a access) Resolve(ctx context.Context, name string) (kinds.Resource, error) {
	return a.client.Resolve(ctx, name)
}

// Find implements lookup.Source.
func (a access) Find(ctx context.Context, r lookup.Request) ([]*object.Live, error) {
	found, err := a.lookups.Find(ctx, a.key, r)
	return found, a.noteFailure(err)
}

// Child implements lookup.Source. A null could get something pruned, so a child that should exist is only called
// missing on the API server's word.
func (a access) Child(ctx context.Context, r kinds.Resource, ref object.Ref) (*object.Live, error) {
	a.readMu.Lock()
	put(&a.readChildren, ref, true)
	a.readMu.Unlock()
	live, err := a.Watch(ctx, ref)
	if live == nil && err == nil && a.known.Has(ref) {
		live, err = a.client.Get(ctx, r, ref.Namespace, ref.Name)
	}
	if live == nil || !a.policy.Owner.Owns(live) {
		return nil, a.noteFailure(err)
	}
	return live, nil
}

// noteFailure remembers why a read failed, since the error itself reaches a template as mere text.
func (a access) noteFailure(err error) error {
	if err != nil && !refusedForGood(err) {
		a.readMu.Lock()
		defer a.readMu.Unlock()
		a.readFailed, a.loading = true, a.loading || errors.Is(err, cache.ErrLoading)
	}
	return err
}

// Watch implements apply.Cache.
func (a access) Watch(ctx context.Context, ref object.Ref) (*object.Live, error) {
	live, err := a.children.watch(ctx, ref)
	return live, a.noteFailure(err)
}

// Peek implements apply.Cache.
func (a access) Peek(ref object.Ref) *object.Live {
	if store := a.children.store(ref); store != nil {
		return store.Get(ref.Namespace, ref.Name)
	}
	return nil
}

// LastSeen implements apply.Cache.
func (a access) LastSeen(ref object.Ref) *object.Live {
	if store := a.children.store(ref); store != nil {
		store.AwaitDelivery()
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.memory.vanished[ref]
}

// Wrote implements apply.Cache.
func (a access) Wrote(live *object.Live) {
	// Generated values are first seen here.
	a.secrets.LearnLive(live)
	if store := a.children.store(live.Ref()); store != nil {
		store.Put(live)
	}
	a.noteWrite(live, live.Revision())
}

// Deleted implements apply.Cache.
func (a access) Deleted(live *object.Live) {
	if store := a.children.store(live.Ref()); store != nil {
		store.Forget(live)
	}
	a.noteWrite(live, deletedByUs)
}

func (a access) noteWrite(live *object.Live, revision uint64) {
	a.readMu.Lock()
	a.outdated = a.outdated || a.readChildren[live.Ref()]
	a.unsettled = a.unsettled || a.outdated
	a.readMu.Unlock()
	a.mu.Lock()
	defer a.mu.Unlock()
	m := a.memory
	if last := m.vanished[live.Ref()]; revision == deletedByUs && last != nil && last.UID == live.UID {
		remove(&m.vanished, live.Ref())
	} else {
		m.wrote(live.UID, revision)
	}
}
