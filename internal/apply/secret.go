package apply

import (
	"context"

	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
	"github.com/jsonnet-controller/jsonnet-controller/internal/plan"
)

// ChangesSecret reports whether the action gives a Secret other content than the template gave it before.
func (o Outcome) ChangesSecret() bool {
	if o.Action != plan.Configured && o.Action != plan.Recreated || !o.Ref.IsSecret() {
		return false
	}
	was := o.Before.Annotations[object.Digest]
	return was != "" && was != o.Child.Digest
}

// foretell calls BeforeSecretChange once a dry run has shown that the change will be made, and else returns the
// server's refusal. A recreation has had its dry run.
func (a *Applier) foretell(ctx context.Context, o Outcome, desired map[string]any) error {
	if a.BeforeSecretChange == nil || !o.ChangesSecret() {
		return nil
	}
	if o.Action != plan.Recreated {
		trial := a.write()
		trial.DryRun = true
		if _, err := a.Client.Apply(ctx, o.Child.Resource, o.Ref, desired, trial); err != nil {
			return err
		}
	}
	return a.BeforeSecretChange(ctx)
}
