package controllers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/jsonnet-controller/jsonnet-controller/internal/apply"
	"github.com/jsonnet-controller/jsonnet-controller/internal/engine"
	"github.com/jsonnet-controller/jsonnet-controller/internal/handlers"
	"github.com/jsonnet-controller/jsonnet-controller/internal/kinds"
	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
	"github.com/jsonnet-controller/jsonnet-controller/internal/plan"
	"github.com/jsonnet-controller/jsonnet-controller/internal/source"
	"github.com/jsonnet-controller/jsonnet-controller/internal/status"
	"github.com/jsonnet-controller/jsonnet-controller/pkg/ready"
)

// holdsDeletion reports whether the parent has a finalizer that is ours to remove.
func (p *pass) holdsDeletion() bool {
	return slices.Contains(p.parent.Finalizers, p.policy.Owner.Finalizer()) || p.shell && slices.Contains(p.parent.Finalizers, p.options.ControllerName)
}

// finalize cleans up after a deleted parent. Each step reports whether the next may follow.
func (p *pass) finalize(ctx context.Context) error {
	if err := p.callHook(ctx); err != nil || !p.holdsDeletion() {
		return err
	}
	if err := p.rebuildIfLost(ctx); err != nil {
		return err
	}
	a := p.applier()
	survey := a.Survey(ctx, p.inventory.Refs(), true)
	orphaned, err := a.Orphaned(ctx, survey)
	if err != nil {
		return failed(status.PruneFailed, err)
	}
	if orphaned || len(p.inventory.Children) > 0 && slices.Contains(p.parent.Finalizers, metav1.FinalizerOrphanDependents) {
		return p.leaveChildren(ctx)
	}
	for _, step := range []func(context.Context) (bool, error){
		p.finishEventIfPossible,
		p.awaitBeforeDelete,
		func(ctx context.Context) (bool, error) { return p.deleteChildren(ctx, a, survey) },
		p.runOnDelete,
	} {
		if done, err := step(ctx); !done || err != nil {
			return cmp.Or(p.record(ctx), err)
		}
	}
	p.logger().Info("Cleaned up after the deleted parent")
	return p.unmark(ctx)
}

// abandon is the deletion of a suspended parent.
func (p *pass) abandon(ctx context.Context) error {
	if !p.holdsDeletion() {
		return nil
	}
	if p.lost {
		// This is the way out of a deletion that a broken template holds, so its error is no obstacle.
		manifest, _ := p.render(ctx)
		for _, c := range manifest.Children {
			p.inventory.Add(c.Ref)
		}
	}
	return p.leaveChildren(ctx)
}

func (p *pass) leaveChildren(ctx context.Context) error {
	// Under the orphan finalizer, Kubernetes removes whatever references are left.
	if _, err := p.applier().LetGo(ctx, p.inventory.Refs()); err != nil && !slices.Contains(p.parent.Finalizers, metav1.FinalizerOrphanDependents) {
		return failed(status.PruneFailed, errors.New("a child that keeps its owner reference would be deleted; mend this, or delete the parent "+
			"again with --cascade=orphan and then remove its finalizer: "+p.secrets.Redact(err.Error())))
	}
	p.logger().Info("Left the children of the deleted parent in place", "children", len(p.inventory.Children))
	return p.unmark(ctx)
}

// rebuildIfLost is the only part of deleting children that needs the template.
func (p *pass) rebuildIfLost(ctx context.Context) error {
	_, shellManifest := p.parent.Annotations[object.ShellManifest]
	if needed := p.shell && shellManifest || p.lost && slices.Contains(p.parent.Finalizers, p.policy.Owner.Finalizer()); !needed {
		return nil
	}
	manifest, err := p.render(ctx)
	if len(manifest.Pending) > 0 {
		err = failed(status.RenderFailed, errors.New("it is pending: "+strings.Join(manifest.Pending, "; ")))
	}
	for _, c := range manifest.Children {
		// A kind that is gone has no objects left, but an outage, or a version that is gone, hides them.
		if err == nil && c.Unserved != nil {
			var live *object.Live
			if live, err = p.client.Locator().Get(ctx, c.Ref); live != nil {
				p.inventory.Add(c.Ref)
			}
		}
	}
	if err != nil {
		return fmt.Errorf("the parent has no inventory, so its children can only be found by rendering; fix the template, or suspend the parent to leave them: %w", err)
	}
	return p.recordAhead(ctx, manifest)
}

// finishEventIfPossible gives an interrupted oncreate or onchange its due, unless it is broken.
func (p *pass) finishEventIfPossible(ctx context.Context) (bool, error) {
	started := p.inventory.Events.Started
	_, err := p.finishEvent(ctx)
	broken := reasonOf(err) == status.RenderFailed && !p.mayPass(err) || errors.As(err, new(*plan.Fault)) || refusedForGood(err)
	if err != nil && !broken {
		return false, err
	}
	if p.inventory.Events.Started != "" {
		p.warnOnce("HandlerSkipped", started+" could not be finished before the deletion")
		p.inventory.Events.Started, p.inventory.Events.Finished = "", nil
	}
	return true, nil
}

// mayPass reports whether a render failed through no fault of the template or its inputs.
func (p *pass) mayPass(err error) bool {
	return p.readFailed || errors.Is(err, engine.ErrBusy) || errors.Is(err, context.DeadlineExceeded)
}

func refusedForGood(err error) bool {
	return apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsBadRequest(err) || apierrors.IsNotFound(err) || errors.Is(err, kinds.ErrNotServed)
}

// awaitBeforeDelete holds the children until every beforedelete object has been seen ready. One that goes missing
// before that is created again: a backup made twice is better than none.
func (p *pass) awaitBeforeDelete(ctx context.Context) (bool, error) {
	events := &p.inventory.Events
	if events.Cleared || !p.templates.Has(source.BeforeDelete) {
		return true, nil
	}
	rendered, err := p.renderer(ctx).Handlers(ctx, source.BeforeDelete)
	done := err == nil && len(rendered.Pending) == 0
	if !done && p.skipsInDyingNamespace(ctx, source.BeforeDelete, err) {
		return true, nil
	}
	if err != nil {
		p.measure.Handled(string(source.BeforeDelete), false)
		return false, failed(status.RenderFailed, err)
	}
	if !done {
		p.say(status.Deleting, "beforedelete is pending: "+strings.Join(rendered.Pending, "; "))
	}
	event := handlers.Event{Client: p.client, Policy: p.policy, Kind: source.BeforeDelete}
	for _, c := range rendered.Children {
		ref := event.Ref(c)
		if slices.Contains(events.Finished, ref.Name) {
			continue
		}
		switch result, err := p.progressOf(ctx, event, c); {
		case err != nil:
			p.measure.Handled(string(source.BeforeDelete), false)
			return false, err
		case result.State == ready.Ready:
			events.Finished = append(events.Finished, ref.Name)
		case result.State == ready.Failed:
			done = false
			p.say(status.ChildFailed, fmt.Sprintf("%s holds the deletion: %s; delete it to run it again, or suspend the parent to leave the children", ref, p.secrets.Redact(result.Message)))
		default:
			if done = false; p.report.Reason != status.ChildFailed {
				p.say(status.Deleting, fmt.Sprintf("waiting for %s of beforedelete", ref))
			}
		}
	}
	if !done {
		return false, nil
	}
	// This is on record before a child goes, since the handlers may not render without the children.
	events.Cleared, events.Finished = true, nil
	p.measure.Handled(string(source.BeforeDelete), true)
	return true, p.record(ctx)
}

// progressOf creates a beforedelete object if need be, and judges it.
func (p *pass) progressOf(ctx context.Context, event handlers.Event, c *plan.Child) (ready.Result, error) {
	ref := event.Ref(c)
	live, err := access{p}.Watch(ctx, ref)
	if err != nil {
		return ready.Result{}, p.about(ref, err)
	}
	if last := (access{p}).LastSeen(ref); live == nil && last != nil && plan.Readiness(last).State == ready.Ready {
		live = last
	}
	if live == nil {
		if live, err = p.create(ctx, event, c); errors.Is(err, handlers.ErrNoNamespace) {
			return ready.Result{State: ready.Ready}, nil
		}
	}
	if live == nil && err == nil {
		// It exists outside this shard's cache, or the cache is late.
		p.again(pollWait)
		live, err = p.client.Get(ctx, c.Resource, ref.Namespace, ref.Name)
	}
	if live == nil {
		return ready.Result{State: ready.Progressing}, err
	}
	return plan.Readiness(live), nil
}

func (p *pass) deleteChildren(ctx context.Context, a *apply.Applier, survey apply.Survey) (bool, error) {
	outcomes := a.Remove(ctx, survey, nil, plan.Finalize)
	p.remember(outcomes)
	if err := p.firstFailure(outcomes, status.PruneFailed); err != nil {
		return false, err
	}
	if i := slices.IndexFunc(outcomes, func(o apply.Outcome) bool { return !o.Left() }); i >= 0 {
		p.say(status.Deleting, "waiting for "+outcomes[i].Ref.String()+" to be deleted")
		return false, nil
	}
	return true, nil
}

func (p *pass) runOnDelete(ctx context.Context) (bool, error) {
	pending, err := p.handle(ctx, source.OnDelete, 0)
	if err == nil && len(pending) == 0 {
		return true, nil
	}
	if (err == nil || reasonOf(err) == status.RenderFailed) && p.skipsInDyingNamespace(ctx, source.OnDelete, err) {
		return true, nil
	}
	p.say(status.Deleting, "ondelete is pending: "+strings.Join(pending, "; "))
	return false, err
}

// skipsInDyingNamespace gives up on a handler that does not render, if what it reads is being deleted with the
// namespace and will never come back.
func (p *pass) skipsInDyingNamespace(ctx context.Context, kind source.Event, cause error) bool {
	if p.key.Namespace == "" || p.mayPass(cause) {
		return false
	}
	resource, err := p.client.Kind(ctx, schema.GroupKind{Kind: "Namespace"}, "")
	if err != nil {
		return false
	}
	// No watch tells of the namespace's deletion.
	p.again(30 * pollWait)
	if namespace, _ := p.client.Get(ctx, resource, "", p.key.Namespace); namespace == nil || !namespace.Deleting() {
		return false
	}
	p.warnOnce("HandlerSkipped", fmt.Sprintf("%s cannot be rendered, and is skipped because the namespace is being deleted", kind))
	return true
}
