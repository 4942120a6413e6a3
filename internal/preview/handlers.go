package preview

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/jsonnet-controller/jsonnet-controller/internal/apply"
	"github.com/jsonnet-controller/jsonnet-controller/internal/handlers"
	"github.com/jsonnet-controller/jsonnet-controller/internal/plan"
	"github.com/jsonnet-controller/jsonnet-controller/internal/source"
)

// addEvent notes the handlers that applying the whole manifest would start. Their objects are no children, so they
// are named and not counted.
func (p *pass) addEvent(ctx context.Context, d *Diff, manifest plan.Manifest, outcomes []apply.Outcome) error {
	events := p.applier.Known.Events
	events.SecretChanged = events.SecretChanged || slices.ContainsFunc(outcomes, apply.Outcome.ChangesSecret)
	if p.applier.Known.UID != string(p.parent.UID) {
		events.New = !apply.Marked(p.applier.Policy.Owner, p.parent) && !slices.ContainsFunc(outcomes, func(o apply.Outcome) bool {
			return o.Before != nil && o.Action != plan.Adopted && !p.applier.Policy.Keeps(o.Child, o.Before)
		})
	}
	event := cmp.Or(source.Event(events.Started), handlers.Due(events, manifest.Digest()))
	if !p.watch.Templates.Has(event) {
		return nil
	}
	rendered, err := p.renderer(ctx).Handlers(ctx, event)
	if err != nil || len(rendered.Children) == 0 {
		return err
	}
	d.Notes = append(d.Notes, describeEvent(event, rendered.Children))
	trial := handlers.Event{Client: p.Client, Policy: p.applier.Policy, Kind: event, DryRun: true}
	for _, c := range rendered.Children {
		// Any other refusal may be for lack of a child that would exist by then.
		if _, err := trial.Create(ctx, c); apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) {
			return fmt.Errorf("%s: %s", c.File, p.secrets.Redact(err.Error()))
		}
	}
	return nil
}

func describeEvent(event source.Event, objects []*plan.Child) string {
	names := make([]string, len(objects))
	for i, c := range objects {
		ref := c.Ref
		if c.GenerateName != "" {
			ref.Name = c.GenerateName + "*"
		}
		names[i] = ref.String()
	}
	return fmt.Sprintf("runs %s, which creates %s", event, strings.Join(names, ", "))
}
