package apply

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/jsonnet-controller/jsonnet-controller/internal/condition"
	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
	"github.com/jsonnet-controller/jsonnet-controller/internal/plan"
)

// holdFor returns what a new or changed child must wait for, or "".
func (a *Applier) holdFor(ctx context.Context, c *plan.Child, gate string) (string, error) {
	if gate != "" || c.WaitFor == nil || a.Mode == DryRun {
		return gate, nil
	}
	namespace := c.Ref.Namespace
	if namespace == "" {
		namespace = plan.HomeOf(a.Policy.Owner.Parent)
	}
	reader := &siblingReader{Applier: a, waiter: c}
	switch verdict, err := c.WaitFor.Judge(ctx, reader, namespace); {
	case err != nil:
		return "", fmt.Errorf("wait-for %q: %w", c.WaitFor, err)
	case !verdict.Done:
		return fmt.Sprintf("waiting for %s: %s", c.WaitFor, verdict.Message), nil
	case reader.behind != nil:
		return fmt.Sprintf("waiting for %s: %s is not applied yet", c.WaitFor, reader.behind.Ref), nil
	}
	return "", nil
}

// siblingReader notices an answer that lacks a sibling as it is rendered now. Without it, the last version's
// migration would pass for this one's.
type siblingReader struct {
	*Applier
	waiter *plan.Child
	behind *plan.Child
}

func (r *siblingReader) List(ctx context.Context, q condition.Query) ([]*unstructured.Unstructured, error) {
	found, err := r.Reader.List(ctx, q)
	for _, c := range r.rendered {
		// A later wave is itself held by this wait.
		if c == r.waiter || c.Wave > r.waiter.Wave || !selects(q, c) {
			continue
		}
		switch i := slices.IndexFunc(found, func(u *unstructured.Unstructured) bool {
			return u.GetName() == c.Ref.Name && u.GetNamespace() == c.Ref.Namespace
		}); {
		case i >= 0 && (c.CreateOnly || found[i].GetAnnotations()[object.Digest] == c.Digest):
		case i < 0 && (q.FieldSelector != "" || r.Known.Children[c.Ref].Completed == c.Digest):
		default:
			r.behind = c
		}
	}
	return found, err
}

// selects leaves out the field selector, which only the API server can judge.
func selects(q condition.Query, c *plan.Child) bool {
	if q.Name != "" && q.Name != c.Ref.Name || q.Namespace != "" && c.Ref.Namespace != "" && q.Namespace != c.Ref.Namespace || !c.Resource.Is(q.Resource) {
		return false
	}
	selector, err := labels.Parse(q.LabelSelector)
	return err == nil && selector.Matches(labels.Set((&unstructured.Unstructured{Object: c.Content}).GetLabels()))
}
