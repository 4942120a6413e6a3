// Package cluster makes requests to the API server for resources that are only known at run time. It passes JSON
// through, where the dynamic client would turn every object into a tree of maps.
package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/jsonnet-controller/jsonnet-controller/internal/kinds"
	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
)

// Client is safe for concurrent use.
type Client struct {
	rest      *rest.RESTClient
	discovery *discovery.DiscoveryClient
	catalog   catalog
}

// New makes no request.
func New(config *rest.Config) (*Client, error) {
	config = dynamic.ConfigFor(config)
	config.ContentType, config.AcceptContentTypes = "application/json", "application/json"
	// Otherwise errors would put every resource in the group meta.k8s.io.
	config.GroupVersion = &schema.GroupVersion{}
	if config.QPS == 0 {
		config.QPS = -1
	}
	http, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	c := &Client{catalog: catalog{refreshing: make(chan struct{}, 1)}}
	if c.rest, err = rest.UnversionedRESTClientForConfigAndClient(config, http); err != nil {
		return nil, err
	}
	c.discovery, err = discovery.NewDiscoveryClientForConfigAndClient(config, http)
	return c, err
}

// Write holds the options of a request that changes an object.
type Write struct {
	Manager string
	DryRun  bool
	// Status aims it at the status subresource.
	Status bool
	// Lenient spares the server a second, strict parse of an apply or a patch. That finds repeated keys, which
	// marshalled JSON cannot have; an apply with an undeclared field is refused all the same.
	Lenient bool
}

func (w Write) on(request *rest.Request) *rest.Request {
	if w.Manager != "" {
		request.Param("fieldManager", w.Manager)
	}
	if w.DryRun {
		request.Param("dryRun", metav1.DryRunAll)
	}
	if w.Status {
		request.SubResource("status")
	}
	if w.Lenient {
		request.Param("fieldValidation", metav1.FieldValidationIgnore)
	}
	return request
}

func at(request *rest.Request, r kinds.Resource, namespace string) *rest.Request {
	prefix := "/apis/"
	if r.Group == "" {
		prefix = "/api/"
	}
	if r.Group == "" && r.Kind == "Secret" {
		// An admission policy's warning can quote the object.
		request.WarningHandler(rest.NoWarnings{})
	}
	return request.AbsPath(prefix+r.APIVersion()).NamespaceIfScoped(namespace, r.Namespaced && namespace != "").Resource(r.Plural)
}

// Get returns nil if the object does not exist.
func (c *Client) Get(ctx context.Context, r kinds.Resource, namespace, name string) (*object.Live, error) {
	live, err := c.object(ctx, r, at(c.rest.Get(), r, namespace).Name(name))
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return live, err
}

// Apply is a forced server-side apply. The resource version in content is its precondition.
func (c *Client) Apply(ctx context.Context, r kinds.Resource, ref object.Ref, content map[string]any, w Write) (*object.Live, error) {
	return c.send(ctx, r, w.on(at(c.rest.Patch(types.ApplyPatchType), r, ref.Namespace).Name(ref.Name).Param("force", "true")), content)
}

// Create refuses unknown fields, as Apply does.
func (c *Client) Create(ctx context.Context, r kinds.Resource, namespace string, content map[string]any, w Write) (*object.Live, error) {
	request := at(c.rest.Post(), r, namespace).Param("fieldValidation", metav1.FieldValidationStrict).SetHeader("Content-Type", "application/json")
	return c.send(ctx, r, w.on(request), content)
}

// Patch sends patch, as JSON.
func (c *Client) Patch(ctx context.Context, r kinds.Resource, ref object.Ref, kind types.PatchType, patch any, w Write) (*object.Live, error) {
	return c.send(ctx, r, w.on(at(c.rest.Patch(kind), r, ref.Namespace).Name(ref.Name)), patch)
}

// PatchMetadata merges metadata into live, and fails with a conflict if live is not the latest version.
func (c *Client) PatchMetadata(ctx context.Context, r kinds.Resource, live *object.Live, metadata map[string]any, w Write) (*object.Live, error) {
	metadata["resourceVersion"] = live.ResourceVersion
	return c.Patch(ctx, r, live.Ref(), types.MergePatchType, map[string]any{"metadata": metadata}, w)
}

// Delete deletes exactly this version of this object. It returns nil once the object is gone, and the object if
// it is still terminating.
func (c *Client) Delete(ctx context.Context, r kinds.Resource, live *object.Live) (*object.Live, error) {
	// Without a policy, deleting a Job would orphan its pods.
	options := metav1.DeleteOptions{
		Preconditions:     &metav1.Preconditions{UID: &live.UID, ResourceVersion: &live.ResourceVersion},
		PropagationPolicy: new(metav1.DeletePropagationBackground),
	}
	left, err := c.send(ctx, r, at(c.rest.Delete(), r, live.Namespace).Name(live.Name).SetHeader("Content-Type", "application/json"), options)
	switch {
	case apierrors.IsNotFound(err):
		return nil, nil
	case err != nil || !left.Deleting():
		return nil, err
	case len(left.Finalizers) > 0:
		return left, nil
	}
	// The answer is the same for a pod in its grace period and one that had none.
	return c.Get(ctx, r, live.Namespace, live.Name)
}

func (c *Client) send(ctx context.Context, r kinds.Resource, request *rest.Request, body any) (*object.Live, error) {
	data, err := json.Marshal(body)
	if err != nil {
		return nil, err
	}
	return c.object(ctx, r, request.Body(data))
}

func (c *Client) object(ctx context.Context, r kinds.Resource, request *rest.Request) (*object.Live, error) {
	data, err := c.do(ctx, r, request)
	if err != nil {
		return nil, err
	}
	return object.Decode(data)
}

func (c *Client) do(ctx context.Context, r kinds.Resource, request *rest.Request) ([]byte, error) {
	result := request.Do(ctx)
	if err := result.Error(); err != nil {
		return nil, c.explain(r, err)
	}
	return result.Raw()
}

var rbacRefusal = regexp.MustCompile(`cannot (\w+) resource "([^"]*)" in API group "([^"]*)"(?: in the namespace "([^"]*)")?`)

// explain tells a missing resource from a missing object, since only the second means "gone", and names the rule
// that RBAC lacks.
func (c *Client) explain(r kinds.Resource, err error) error {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		return err
	}
	if details := status.ErrStatus.Details; apierrors.IsNotFound(err) && (details == nil || details.Name == "" || apierrors.IsUnexpectedServerError(err)) {
		c.catalog.expire()
		return fmt.Errorf("%s %w at %s", r, kinds.ErrNotServed, r.APIVersion())
	}
	if rule := rbacRefusal.FindStringSubmatch(err.Error()); rule != nil && apierrors.IsForbidden(err) {
		where := "a ClusterRole"
		if rule[4] != "" {
			where = "a Role in " + rule[4]
		}
		return fmt.Errorf("%w; add the rule {apiGroups: [%q], resources: [%q], verbs: [%q]} to %s (`jsonnet-controller manifests` prints all that is needed)",
			err, rule[3], rule[2], rule[1], where)
	}
	return err
}
