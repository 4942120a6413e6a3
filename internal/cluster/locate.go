package cluster

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/jsonnet-controller/jsonnet-controller/internal/kinds"
	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
)

// CRDs is the resource of CustomResourceDefinitions.
func CRDs() kinds.Resource {
	return kinds.Resource{Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition", Plural: "customresourcedefinitions"}
}

// Locator reads objects by their identity alone. Make one for a batch of reads: however many unknown kinds those
// name, it asks for discovery and the CRDs once.
type Locator struct {
	client *Client
	since  time.Time

	mu sync.Mutex
	// crds has the names of each group's CRDs, and defined the kind of each that was fetched.
	crds    map[string][]string
	defined map[string]string
}

// Locator returns one that believes only what it learns from now on, where it is told that a kind is gone.
func (c *Client) Locator() *Locator {
	return &Locator{client: c, since: time.Now(), defined: map[string]string{}}
}

// Get returns nil if the object is gone, or its whole kind is. The second takes a fresh answer from a healthy
// discovery, and no CRD that merely stopped serving the kind.
func (l *Locator) Get(ctx context.Context, ref object.Ref) (*object.Live, error) {
	r, err := l.client.find(ctx, l.since, func(d *discovered) (kinds.Resource, error) { return d.kind(ref.GroupKind(), "") })
	if errors.Is(err, kinds.ErrNotServed) {
		if err = l.checkNoCRD(ctx, ref.GroupKind()); apierrors.IsForbidden(err) {
			// Where RBAC hides the CRDs, discovery has to do.
			err = nil
		}
		return nil, err
	}
	if err != nil || r.Namespaced != (ref.Namespace != "") {
		return nil, err
	}
	live, err := l.client.Get(ctx, r, ref.Namespace, ref.Name)
	if apierrors.IsMethodNotSupported(err) {
		// Such a kind, a Binding for one, is never stored.
		return nil, nil
	}
	return live, err
}

func (l *Locator) checkNoCRD(ctx context.Context, kind schema.GroupKind) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.crds == nil {
		names := map[string][]string{}
		err := l.client.EachMetadata(ctx, Selection{Resource: CRDs()}, func(crd *object.Live) {
			_, group, _ := strings.Cut(crd.Name, ".")
			names[group] = append(names[group], crd.Name)
		})
		if err != nil && !apierrors.IsForbidden(err) {
			return err
		}
		l.crds = names
	}
	for _, name := range l.crds[kind.Group] {
		if _, fetched := l.defined[name]; !fetched {
			crd, err := l.client.Get(ctx, CRDs(), "", name)
			if err != nil {
				return err
			}
			if l.defined[name] = ""; crd != nil {
				l.defined[name], _, _ = unstructured.NestedString(crd.Body(), "spec", "names", "kind")
			}
		}
		if l.defined[name] == kind.Kind {
			return fmt.Errorf("the CRD %s exists but serves no version; serve one, or delete the CRD", name)
		}
	}
	return nil
}
