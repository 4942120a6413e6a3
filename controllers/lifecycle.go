package controllers

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/jsonnet-controller/jsonnet-controller/internal/handlers"
	"github.com/jsonnet-controller/jsonnet-controller/internal/inventory"
	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
	"github.com/jsonnet-controller/jsonnet-controller/internal/plan"
	"github.com/jsonnet-controller/jsonnet-controller/internal/source"
	"github.com/jsonnet-controller/jsonnet-controller/internal/status"
)

// anticipateEvents notes what cannot be told once the children are applied: that the parent is new.
func (p *pass) anticipateEvents(ctx context.Context, manifest plan.Manifest) error {
	if !p.lost {
		return nil
	}
	events := &p.inventory.Events
	// A parent with our finalizer and no inventory at all has been here before; a copy would have both.
	isNew := !p.shell && (p.inventory.UID != "" || !slices.Contains(p.parent.Finalizers, p.policy.Owner.Finalizer()))
	matters := p.templates.HasHandlers() || p.inventory.UID != ""
	for _, c := range manifest.Children {
		if c.Unserved != nil || !isNew || !matters {
			continue
		}
		live, err := access{p}.Watch(ctx, c.Ref)
		if err != nil {
			return p.about(c.Ref, err)
		}
		// A child that is never deleted may be left from an earlier parent of this name.
		isNew = live == nil || !p.policy.Owner.Owns(live) || p.policy.Keeps(c, live)
	}
	if events.Finished, events.Cleared = nil, false; isNew {
		*events = inventory.Events{New: p.templates.Has(source.OnCreate)}
		for ref := range p.inventory.Children {
			p.inventory.Children[ref], p.known.Children[ref] = inventory.Entry{}, inventory.Entry{}
		}
	}
	if p.templates.HasHandlers() {
		// Every event took a write, so this is above any number that the parent has used.
		events.Number = max(events.Number, p.parent.Revision())
	}
	return nil
}

// recordSecretChange is written ahead, because the manifest's digest will not show that change afterwards.
func (p *pass) recordSecretChange(ctx context.Context) error {
	p.readMu.Lock()
	defer p.readMu.Unlock()
	p.inventory.Events.SecretChanged = true
	return p.record(ctx)
}

// runHandlers finishes an event that was interrupted, and starts the next if a whole manifest was applied. It
// returns what the handlers are pending on.
func (p *pass) runHandlers(ctx context.Context, manifest plan.Manifest, complete bool) ([]string, error) {
	if pending, err := p.finishEvent(ctx); err != nil || len(pending) > 0 || !complete {
		return pending, err
	}
	events, digest := &p.inventory.Events, ""
	if p.templates.Has(source.OnChange) {
		digest = manifest.Digest()
	}
	due := handlers.Due(*events, digest)
	if due == source.OnChange {
		events.Number++
	}
	if events.Started, events.New, events.Manifest, events.SecretChanged = string(due), false, digest, false; due == "" {
		return nil, nil
	}
	if err := p.record(ctx); err != nil {
		return nil, err
	}
	return p.finishEvent(ctx)
}

func (p *pass) finishEvent(ctx context.Context) (pending []string, err error) {
	events := &p.inventory.Events
	switch kind := source.Event(events.Started); kind {
	case source.OnCreate:
		pending, err = p.handle(ctx, kind, 0)
	case source.OnChange:
		pending, err = p.handle(ctx, kind, events.Number)
	}
	if events.Started != "" && err == nil && len(pending) == 0 {
		events.Started, events.Finished = "", nil
	}
	return pending, err
}

// handle creates one event's objects.
func (p *pass) handle(ctx context.Context, kind source.Event, number uint64) (pending []string, err error) {
	if !p.templates.Has(kind) {
		return nil, nil
	}
	defer func() { p.measure.Handled(string(kind), err == nil) }()
	rendered, err := p.renderer(ctx).Handlers(ctx, kind)
	if err != nil {
		return nil, failed(status.RenderFailed, err)
	}
	event, made := handlers.Event{Client: p.client, Policy: p.policy, Kind: kind, Number: number}, &p.inventory.Events.Finished
	for _, c := range rendered.Children {
		// An event can stay open for long, and a Job's TTL must not get it run again meanwhile.
		name := event.Ref(c).String()
		if slices.Contains(*made, name) {
			continue
		}
		if _, err := p.create(ctx, event, c); err != nil && !errors.Is(err, handlers.ErrNoNamespace) {
			return nil, err
		}
		*made = append(*made, name)
	}
	return rendered.Pending, nil
}

// create returns nil if the object exists already.
func (p *pass) create(ctx context.Context, event handlers.Event, c *plan.Child) (*object.Live, error) {
	ref := event.Ref(c)
	live, err := event.Create(ctx, c)
	switch {
	case errors.Is(err, handlers.ErrNoNamespace):
		p.warnOnce("HandlerSkipped", fmt.Sprintf("%s was not created for %s: %v", ref, event.Kind, err))
		return nil, err
	case err != nil:
		return nil, failed(status.ApplyFailed, fmt.Errorf("%s: %w", c.File, p.about(ref, err)))
	case live != nil:
		p.logger().Info("Created a handler's object", "event", event.Kind, "object", ref.String())
	case c.GenerateName == "":
		p.event(corev1.EventTypeWarning, "HandlerSkipped", fmt.Sprintf("%s exists already and was left as it is; use generateName in %s to get one for each event", ref, c.File))
	}
	return live, nil
}
