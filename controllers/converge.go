package controllers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/jsonnet-controller/jsonnet-controller/internal/apply"
	"github.com/jsonnet-controller/jsonnet-controller/internal/inventory"
	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
	"github.com/jsonnet-controller/jsonnet-controller/internal/plan"
	"github.com/jsonnet-controller/jsonnet-controller/internal/status"
	"github.com/jsonnet-controller/jsonnet-controller/pkg/ready"
)

// pollWait is for the few waits that no watch can end.
const pollWait = time.Second

// converge brings a living parent's children in line with its template.
func (p *pass) converge(ctx context.Context) error {
	p.policy.Force = p.syncIsRequested() || p.resyncIsDue()
	if err := p.callHook(ctx); err != nil {
		return err
	}
	manifest, err := p.render(ctx)
	if err = cmp.Or(err, failed(status.RenderFailed, p.current().Stranded(p.parent))); err != nil {
		if !p.lost && !p.inconclusive(err) {
			p.noteSynced(reasonOf(err))
			err = cmp.Or(p.record(ctx), err)
		}
		return err
	}
	if err := p.recordAhead(ctx, manifest); err != nil {
		return err
	}
	applied := p.applier().Apply(ctx, manifest.Children)
	p.remember(applied)
	trouble := cmp.Or(p.firstFailure(applied, status.ApplyFailed), p.renderStatus(ctx))
	complete := len(manifest.Pending) == 0 && !slices.ContainsFunc(applied, func(o apply.Outcome) bool { return !o.Applied() })
	var pruned []apply.Outcome
	if complete && trouble == nil && p.templates.Manifest != "" {
		pruned = p.prune(ctx, manifest)
	}
	if errors.Is(trouble, errStale) {
		return trouble
	}
	waiting, err := p.runHandlers(ctx, manifest, complete)
	if trouble = cmp.Or(trouble, p.firstFailure(pruned, status.PruneFailed), err); trouble == nil {
		p.judge(append(manifest.Pending, waiting...), applied, pruned)
		p.noteSynced(p.report.Reason)
	} else if !p.inconclusive(trouble) {
		p.noteSynced(reasonOf(trouble))
	}
	return cmp.Or(p.record(ctx), trouble)
}

// syncIsRequested reports whether sync-at has a value that was not acted on.
func (p *pass) syncIsRequested() bool {
	value := p.parent.Annotations[object.SyncAt]
	if value == "" {
		return false
	}
	current, _ := status.Current(p.parent)
	handled := p.memory.syncedAt == value || p.writesStatus() && current.SyncedAt == value || p.inventory.SyncedAt == object.Hash(value)
	p.report.SyncedAt = value
	return !handled
}

// noteSynced echoes sync-at and its result in the inventory, where there is no status to echo them in.
func (p *pass) noteSynced(result status.Reason) {
	digest := object.Hash(p.report.SyncedAt)
	if p.report.SyncedAt == "" || p.writesStatus() || p.inventory.SyncedAt == digest {
		return
	}
	if p.inventory.SyncedAt, p.inventory.SyncFailure = digest, ""; result.Stalled() {
		p.inventory.SyncFailure = string(result)
	}
}

func (p *pass) render(ctx context.Context) (plan.Manifest, error) {
	if p.templates.Manifest == "" {
		return plan.Manifest{}, nil
	}
	manifest, err := p.renderer(ctx).Manifest(ctx)
	return manifest, failed(status.RenderFailed, err)
}

// recordAhead lists the children, and takes over the shell controller's, before any of them is applied.
func (p *pass) recordAhead(ctx context.Context, manifest plan.Manifest) error {
	for _, c := range manifest.Children {
		// A child that can never be read must not be listed, or it could never be seen to be gone.
		if c.Unserved == nil && !p.inventory.Has(c.Ref) {
			if _, err := (access{p}).Watch(ctx, c.Ref); apierrors.IsForbidden(err) || apierrors.IsMethodNotSupported(err) {
				c.Unserved = err
			}
		}
	}
	if err := p.anticipateEvents(ctx, manifest); err != nil {
		return err
	}
	for _, c := range manifest.Children {
		if c.Unserved == nil {
			p.inventory.Add(c.Ref)
		}
	}
	if err := p.record(ctx); err != nil {
		return err
	}
	return p.takeOver(ctx, manifest)
}

// remember keeps what later passes need of these outcomes, and reports them.
func (p *pass) remember(outcomes []apply.Outcome) {
	m := p.memory
	for _, o := range outcomes {
		if o.Ownership != "" {
			put(&m.ownership, o.Ref, o.Ownership)
		} else {
			remove(&m.ownership, o.Ref)
		}
		if o.Child == nil && o.Left() {
			delete(p.inventory.Children, o.Ref)
		} else if o.Child != nil && o.Err == nil && p.inventory.Has(o.Ref) {
			// A wait-for was judged without this Job, which is gone and will bring no further event.
			o.Poll = o.Poll || o.Action == plan.Remembered && p.known.Children[o.Ref].Completed != o.Completed
			p.inventory.Children[o.Ref] = inventory.Entry{Completed: o.Completed}
		}
		if o.Poll {
			p.again(pollWait)
		}
	}
	p.announce(outcomes)
	p.mu.Lock()
	defer p.mu.Unlock()
	for ref, last := range p.vanished {
		back := slices.ContainsFunc(outcomes, func(o apply.Outcome) bool { return o.Ref == ref && o.After != nil })
		if m.vanished[ref] == last && (back || !p.inventory.Has(ref) && !p.parent.Deleting()) {
			remove(&m.vanished, ref)
		}
	}
}

func (p *pass) firstFailure(outcomes []apply.Outcome, reason status.Reason) error {
	var first error
	count := 0
	for _, o := range outcomes {
		if errors.Is(o.Err, errStale) {
			return errStale
		}
		if o.Err == nil {
			continue
		}
		if count++; first != nil {
			continue
		}
		if first = p.about(o.Ref, o.Err); o.Action == plan.Conflict {
			reason = status.Conflict
		}
	}
	if count > 1 {
		first = fmt.Errorf("%d children failed; %w", count, first)
	}
	return failed(reason, first)
}

// renderStatus comes before pruning, so that nothing is pruned after any failed render.
func (p *pass) renderStatus(ctx context.Context) (err error) {
	if p.writesStatus() {
		p.report.Fields, err = p.renderer(ctx).Status(ctx)
	}
	return failed(status.RenderFailed, err)
}

func (p *pass) prune(ctx context.Context, manifest plan.Manifest) []apply.Outcome {
	if len(p.inventory.Children) == len(manifest.Children) {
		return nil
	}
	dropped, staying := manifest.Dropped(p.inventory)
	if p.outdated && len(dropped) > 0 {
		// The next pass follows at once, and may well render these again.
		return []apply.Outcome{{Ref: dropped[0], Action: plan.Held}}
	}
	a := p.applier()
	outcomes := a.Remove(ctx, a.Survey(ctx, dropped, true), staying, plan.Prune)
	p.remember(outcomes)
	return outcomes
}

// judge reports on a pass in which nothing went wrong.
func (p *pass) judge(pending []string, applied, pruned []apply.Outcome) {
	describe := func(o apply.Outcome) string { return o.Ref.String() + ": " + p.secrets.Redact(o.Ready.Message) }
	in := func(state ready.State) int {
		return slices.IndexFunc(applied, func(o apply.Outcome) bool { return o.Ready.State == state })
	}
	leaving := slices.IndexFunc(pruned, func(o apply.Outcome) bool { return !o.Left() && o.Action != plan.Retained })
	switch failing, unready := in(ready.Failed), in(ready.Progressing); {
	case failing >= 0:
		p.say(status.ChildFailed, describe(applied[failing])+retryAdvice(applied[failing].Ref))
	case len(pending) > 0:
		p.say(status.Pending, strings.Join(pending, "; "))
	case unready >= 0:
		p.say(status.Progressing, describe(applied[unready]))
	case leaving >= 0:
		p.say(status.Progressing, "waiting for "+pruned[leaving].Ref.String()+" to be deleted")
	default:
		p.say(status.Applied, "every child is applied and ready"+p.retention(pruned))
	}
}

func retryAdvice(ref object.Ref) string {
	if ref.IsJob() || ref.IsPod() {
		return "; delete it to run it again"
	}
	return ""
}
