// Package handlers creates the objects of a lifecycle event, each at most once.
//
// A generated name is a function of the parent's UID, the event and the object's place in the output. Repeating
// an event after a crash therefore runs into the objects that it already made, and makes only the missing ones.
package handlers

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/jsonnet-controller/jsonnet-controller/internal/cluster"
	"github.com/jsonnet-controller/jsonnet-controller/internal/inventory"
	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
	"github.com/jsonnet-controller/jsonnet-controller/internal/plan"
	"github.com/jsonnet-controller/jsonnet-controller/internal/source"
)

// Due returns the event that follows once a whole manifest with this digest is applied, or "". Without a digest,
// now or on record, there is no onchange.
func Due(events inventory.Events, digest string) source.Event {
	switch {
	case events.New:
		return source.OnCreate
	case digest != "" && events.Manifest != "" && (digest != events.Manifest || events.SecretChanged):
		return source.OnChange
	}
	return ""
}

// Event is one occurrence of a lifecycle event for one parent.
type Event struct {
	Client *cluster.Client
	Policy plan.Policy
	Kind   source.Event
	// Number tells one onchange from the next. The other events happen once to a UID, and leave it zero.
	Number uint64
	DryRun bool
}

// Ref returns the identity that an object will have.
func (e Event) Ref(c *plan.Child) object.Ref {
	ref := c.Ref
	if c.GenerateName != "" {
		// The folder's own name is left out, so that moving the directory does not repeat an event.
		_, place, _ := strings.Cut(c.File+" "+c.Path, string(e.Kind)+"/")
		suffix := object.Hash(string(e.Policy.Owner.UID), e.Policy.Owner.Watch, string(e.Kind), strconv.FormatUint(e.Number, 10), place)[:10]
		// A Job's name must fit in a label.
		ref.Name = c.GenerateName[:min(len(c.GenerateName), 63-len(suffix))] + suffix
	}
	return ref
}

// ErrNoNamespace is an object that can never be created, because its namespace is going or gone.
var ErrNoNamespace = errors.New("its namespace is being deleted")

// Create returns the new object, or nil if one of that name exists already.
func (e Event) Create(ctx context.Context, c *plan.Child) (*object.Live, error) {
	if c.Unserved != nil {
		return nil, c.Unserved
	}
	body := c.Body(nil)
	(&unstructured.Unstructured{Object: body}).SetName(e.Ref(c).Name)
	if e.Kind == source.BeforeDelete {
		// The label brings it into the cache, to be waited for. Not being in the inventory, it is never deleted.
		e.Policy.Label(body)
	}
	live, err := e.Client.Create(ctx, c.Resource, c.Ref.Namespace, body, cluster.Write{Manager: e.Policy.Owner.FieldManager(), DryRun: e.DryRun})
	switch {
	case apierrors.IsAlreadyExists(err):
		return nil, nil
	case apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		return nil, ErrNoNamespace
	case apierrors.IsNotFound(err) && e.Kind == source.OnDelete && strings.HasPrefix(err.Error(), "namespaces "):
		// It may have been one of the children.
		return nil, fmt.Errorf("%w, or is gone", ErrNoNamespace)
	}
	return live, err
}
