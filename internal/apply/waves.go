package apply

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/jsonnet-controller/jsonnet-controller/internal/plan"
	"github.com/jsonnet-controller/jsonnet-controller/pkg/ready"
)

// Apply goes through the children once, wave by wave, and never waits: what cannot be applied yet is Held.
func (a *Applier) Apply(ctx context.Context, children []*plan.Child) []Outcome {
	outcomes := make([]Outcome, 0, len(children))
	gate := ""
	a.rendered = children
	for _, wave := range runs(children, func(c *plan.Child) int { return c.Wave }) {
		first := len(outcomes)
		for _, stage := range runs(wave, func(c *plan.Child) int { return c.Ref.Stage() }) {
			results := make([]Outcome, len(stage))
			each(len(stage), func(i int) { results[i] = a.child(ctx, stage[i], gate) })
			outcomes = append(outcomes, results...)
		}
		for _, o := range outcomes[first:] {
			if gate == "" && a.Mode != DryRun && o.holdsWave() {
				gate = fmt.Sprintf("waiting for %s in wave %d", o.Ref, o.Child.Wave)
			}
		}
	}
	return outcomes
}

// Applied reports whether the cluster has what the template rendered for this child.
func (o Outcome) Applied() bool {
	return o.Err == nil && o.Action != plan.Held && o.Action != plan.Terminating
}

func (o Outcome) holdsWave() bool {
	if o.Applied() && o.Ref.IsClaim() && o.After != nil {
		// Many storage classes bind a claim only once a pod, perhaps of a later wave, uses it.
		if phase, _, _ := unstructured.NestedString(o.After.Status(), "phase"); phase == "Pending" {
			return false
		}
	}
	return !o.Applied() || o.Ready.State != ready.Ready
}
