package apply

import (
	"context"
	"fmt"
	"regexp"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
	"github.com/jsonnet-controller/jsonnet-controller/internal/plan"
)

// The API has no code for "immutable", only these wordings.
var (
	immutableWords = regexp.MustCompile(`(?i)immutable|may not (be )?change|can ?not (be )?(change|modif|update)|updates to statefulset spec|updates to \w+ are forbidden`)
	policyWords    = regexp.MustCompile(`ValidatingAdmissionPolicy '|admission webhook "`)
)

// immutable is false for an admission policy's refusal, which deleting the object would sidestep.
func immutable(err error) bool {
	return apierrors.IsInvalid(err) && immutableWords.MatchString(err.Error()) && !policyWords.MatchString(err.Error())
}

// recreate replaces a child whose change was refused, once the server has agreed that the new one is valid.
func (a *Applier) recreate(ctx context.Context, o *Outcome, refusal error) error {
	c, old := o.Child, o.Before
	// The advice comes first, because a refusal can quote a whole pod template and is cut to fit.
	refused := func(advice string) error { return fmt.Errorf("an immutable field changed; %s: %w", advice, refusal) }
	switch {
	case !a.Policy.Owner.Owns(old):
		return refused("adopting never recreates, so render the value that the object has")
	case a.Policy.Keeps(c, old):
		return refused("this child is never deleted or recreated, so undo the change or delete it by hand")
	case len(c.Generate) > 0:
		return refused("recreating it could lose its generated values, so undo the change or delete it by hand")
	case !c.Recreate:
		return refused("to have it deleted and created again, annotate it with " + object.Update + ": recreate")
	}
	// The old object supplies autoscaled replicas. The server validates a create before it looks for the name.
	replacement := a.Policy.Desired(c, old)
	(&unstructured.Unstructured{Object: replacement}).SetResourceVersion("")
	trial := a.write()
	trial.DryRun, trial.Lenient = true, false
	if _, err := a.Client.Create(ctx, c.Resource, c.Ref.Namespace, replacement, trial); err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("it was left in place, because its replacement is refused: %w", err)
	}
	if o.Action = plan.Recreated; a.Mode != Write {
		return nil
	}
	if err := a.foretell(ctx, *o, nil); err != nil {
		return err
	}
	left, err := a.delete(ctx, c.Resource, old)
	if err != nil {
		return err
	}
	if o.After = left; left != nil {
		o.Action = plan.Terminating
		return nil
	}
	(&unstructured.Unstructured{Object: replacement}).SetResourceVersion(plan.MissingVersion)
	after, err := a.Client.Apply(ctx, c.Resource, c.Ref, replacement, a.write())
	if err == nil {
		a.wrote(o, after)
	}
	return err
}
