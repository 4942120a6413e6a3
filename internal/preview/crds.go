package preview

import (
	"context"
	"fmt"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/jsonnet-controller/jsonnet-controller/internal/cluster"
	"github.com/jsonnet-controller/jsonnet-controller/internal/crd"
	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
)

// DiffCRDs tries the project's CRD files, which the manager applies before any child.
func (v *Previewer) DiffCRDs(ctx context.Context) (d Diff) {
	for _, definition := range v.Project.CRDs {
		ref := object.Ref{Kind: cluster.CRDs().Kind, Name: crd.NameOf(definition)}
		var after *object.Live
		before, err := v.Client.Get(ctx, cluster.CRDs(), "", ref.Name)
		if err == nil {
			after, err = v.Client.Apply(ctx, cluster.CRDs(), ref, definition, cluster.Write{Manager: crd.Manager, DryRun: true})
		}
		change := Difference{Ref: ref, Verb: Change, Before: content(before), After: content(after)}
		hideMarks(change.Before, "")
		hideMarks(change.After, "")
		switch {
		case apierrors.IsForbidden(err):
			d.Notes = append(d.Notes, fmt.Sprintf("%s is not compared, since you may not apply it", ref.Name))
		case err != nil:
			d.Errors = append(d.Errors, fmt.Errorf("%s: %w", ref, err))
		case before == nil:
			change.Verb = Create
			fallthrough
		case !reflect.DeepEqual(change.Before, change.After):
			d.Differences = append(d.Differences, change)
		}
	}
	return d
}
