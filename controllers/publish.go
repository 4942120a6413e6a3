package controllers

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
	"github.com/jsonnet-controller/jsonnet-controller/internal/status"
)

func (p *pass) writesStatus() bool {
	return p.watch.WritesStatus() && p.hasStatus.Load() && !isGhost(p.parent)
}

// publish tells the user of the last report: in the metrics, as an Event if it is a new failure, and in the status.
func (p *pass) publish(ctx context.Context) {
	m := p.memory
	report := m.unpublished
	if report == nil || ctx.Err() != nil {
		return
	}
	var current status.Report
	if p.writesStatus() {
		current, _ = status.Current(p.parent)
	}
	p.measure.Moved(string(m.reason), string(report.Reason))
	if m.reason = report.Reason; !report.Reason.Stalled() {
		remove(&m.warned, "failure")
	} else if m.warned["failure"] != report.Message {
		put(&m.warned, "failure", report.Message)
		// After a restart, the status shows that the Event was sent before.
		if p.logger().Error(errors.New(report.Message), "The parent is stalled", "reason", report.Reason); current.Message != report.Message {
			p.emit(corev1.EventTypeWarning, string(report.Reason), report.Message)
		}
	}
	// While many new parents wait for their children, a first status is less urgent than those.
	p.mu.Lock()
	m.backlogged = m.backlogged && p.backlog > p.watch.Concurrency && current.Reason == "" && !report.Reason.Stalled() && p.writesStatus()
	p.mu.Unlock()
	if m.backlogged {
		return
	}
	if m.unpublished = nil; !p.writesStatus() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	switch err := p.writeStatus(ctx, *report); {
	case errors.Is(err, errStale):
		p.again(p.memory.backOff(time.Second, time.Minute))
	case err != nil:
		p.warnOnce("StatusNotWritten", p.secrets.Redact(err.Error()))
		p.again(p.memory.backOff(time.Second, time.Minute))
	}
}

func (p *pass) writeStatus(ctx context.Context, report status.Report) error {
	m, manager := p.memory, p.policy.Owner.FieldManager()
	patch := report.Patch(p.parent, manager, time.Now())
	epoch, sentBefore := p.parents.epoch(), m.stored != "" && m.stored == report.Fingerprint(p.parent)
	if patch == nil || sentBefore && m.storedAt == epoch {
		return nil
	}
	// What is left over may be just the fields that the schema drops. Asking is not writing.
	if sentBefore || p.isFirst && p.wroteStatusBefore() {
		if tried, err := p.sendStatus(ctx, patch, true); err == nil && string(tried.StatusJSON()) == string(p.parent.StatusJSON()) {
			m.stored, m.storedAt = report.Fingerprint(p.parent), epoch
			p.reportDropped(patch, tried, false)
			return nil
		}
	}
	written, err := p.sendStatus(ctx, patch, false)
	if apierrors.IsInvalid(err) && report.Fields != nil {
		// The conditions must get through, or an old Ready would stand.
		report = status.Report{Reason: status.RenderFailed, SyncedAt: report.SyncedAt,
			Message: status.Cut(fmt.Sprintf("%s: the API server refuses its output: %s", p.templates.Status, p.secrets.Redact(err.Error())))}
		if patch = report.Patch(p.parent, manager, time.Now()); patch == nil {
			return nil
		}
		p.warnOnce(string(report.Reason), report.Message)
		written, err = p.sendStatus(ctx, patch, false)
	}
	if apierrors.IsNotFound(err) {
		_ = p.client.Refresh(ctx, 5*time.Second) // It may be the subresource that is gone.
	}
	if err != nil {
		return staleOr(err, "writing the status")
	}
	if changed := written.ResourceVersion != p.parent.ResourceVersion; changed && m.readsStatus && !report.Reason.Stalled() {
		p.unsettled, p.churned = true, p.churned || p.ran && !p.prompted
	}
	p.keepParent(written)
	if m.stored = ""; report.Patch(written, manager, time.Now()) != nil {
		m.stored, m.storedAt = report.Fingerprint(written), epoch
		p.reportDropped(patch, written, true)
	}
	return nil
}

// wroteStatusBefore is false once the parent has moved on from the generation that its status is about.
func (p *pass) wroteStatusBefore() bool {
	observed, has := p.parent.Status()["observedGeneration"]
	return !p.lost && !p.churned && (!has || observed == p.parent.Generation) && p.parent.StatusJSON() != nil
}

func (p *pass) sendStatus(ctx context.Context, patch map[string]any, dryRun bool) (*object.Live, error) {
	write := p.write()
	write.Status, write.DryRun = true, dryRun
	body := map[string]any{"metadata": map[string]any{"resourceVersion": p.parent.ResourceVersion}, "status": patch}
	return p.client.Patch(ctx, p.resource, p.parent.Ref(), types.MergePatchType, body, write)
}

// reportDropped names each field once for the whole watch.
func (p *pass) reportDropped(patch map[string]any, stored *object.Live, asEvent bool) {
	var fresh []string
	for _, field := range status.Dropped(patch, stored) {
		if _, reported := p.droppedFields.LoadOrStore(field, true); !reported {
			fresh = append(fresh, field)
		}
	}
	message := "the CRD's schema drops " + strings.Join(fresh, ", ") + "; add them to it"
	if len(fresh) > 0 && asEvent {
		p.event(corev1.EventTypeWarning, "StatusFieldDropped", message)
	} else if len(fresh) > 0 {
		p.logger().Info(message)
	}
}
