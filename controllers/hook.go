package controllers

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/jsonnet-controller/jsonnet-controller/internal/cluster"
	"github.com/jsonnet-controller/jsonnet-controller/internal/hook"
	"github.com/jsonnet-controller/jsonnet-controller/internal/status"
)

const hookRetry = 10 * time.Second

// callHook runs the directory's hook if the parent has changed since the last call, or that call asked for another.
func (p *pass) callHook(ctx context.Context) error {
	m := p.memory
	asked := !m.hookAt.IsZero() && !time.Now().Before(m.hookAt)
	if p.templates.Hook == "" || isGhost(p.parent) || m.hooked == p.parent.ResourceVersion && m.templates == p.digest && !asked && !p.policy.Force {
		return nil
	}
	m.hooked, m.hookAt = "", time.Time{}
	p.secrets.LearnLive(p.parent)
	h := hook.Hook{Command: []string{p.templates.Hook}, Dir: p.templates.Path, WholeObject: true, Stdout: os.Stdout, Stderr: os.Stderr}
	result, err := h.Run(ctx, p.parent.Unstructured().Object, p.hasStatus.Load(), hookPatcher{p})
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return errStale
	}
	if p.measure.Hooked(err == nil); err != nil {
		return failed(status.HookFailed, errors.New(p.secrets.Redact(fmt.Sprintf("%s/hook: %v", p.templates.Program.Name, err))))
	}
	for _, warning := range result.Warnings {
		p.warnOnce("HookWarning", warning)
	}
	if result.RequeueSet {
		m.hookAt = time.Now().Add(max(result.Requeue, 100*time.Millisecond))
	}
	switch {
	case !result.Wrote:
		m.hooked = p.parent.ResourceVersion
	case result.Gone || !p.selects(p.parent):
		return errStale
	default:
		// Its own edit is a change like any other, and scripts count on being called for it. One that it asked
		// to be called for again is its normal rhythm, and no churn.
		p.unsettled, p.churned = true, !asked
	}
	return nil
}

type hookPatcher struct{ *pass }

// MergePatch writes under a name of its own, so that a hook's status fields are not taken for status.jsonnet's.
func (h hookPatcher) MergePatch(ctx context.Context, patch []byte, toStatus bool) (map[string]any, error) {
	write := cluster.Write{Manager: "hook." + h.policy.Owner.FieldManager(), Status: toStatus}
	written, err := h.client.Patch(ctx, h.resource, h.parent.Ref(), types.MergePatchType, json.RawMessage(patch), write)
	if err != nil {
		return nil, err
	}
	h.keepParent(written)
	return written.Unstructured().Object, nil
}
