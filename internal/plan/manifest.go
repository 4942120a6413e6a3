// Package plan decides what should happen to a parent's children, from what was rendered, the inventory and the
// live objects. It does no I/O, so the manager and the previews cannot disagree.
package plan

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/jsonnet-controller/jsonnet-controller/internal/engine"
	"github.com/jsonnet-controller/jsonnet-controller/internal/inventory"
	"github.com/jsonnet-controller/jsonnet-controller/internal/kinds"
	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
)

// Manifest is a template's output, checked and completed.
type Manifest struct {
	Children []*Child
	// Pending holds the messages of pending(). While there are any, nothing is pruned.
	Pending []string
}

// Child is one rendered object.
type Child struct {
	// Ref has no name for a handler's object that uses generateName.
	Ref          object.Ref
	GenerateName string
	// File and Path say where it came from.
	File, Path string
	// Content is the object as written, with its namespace settled and without the server's own fields.
	Content  map[string]any
	Resource kinds.Resource
	// Unserved is why the object cannot be applied yet. Defined says that a sibling CRD will change that.
	Unserved error
	Defined  bool
	Options
	// Digest is the hash of what the template decides about the object.
	Digest string

	// sent is Content in the form that is applied.
	sent map[string]any
	// scaled says that a sibling autoscaler owns spec.replicas.
	scaled bool
}

// Scope is what a parent's output is checked against.
type Scope struct {
	Parent object.Ref
	// Kind finds a served kind at one version.
	Kind func(kind schema.GroupKind, version string) (kinds.Resource, error)
	// Allowed is the watch's children key; nil allows any resource.
	Allowed []string
}

// Children checks the output of manifest.jsonnet and sorts it into the order of applying.
func (s Scope) Children(file string, output engine.Result) (Manifest, error) {
	m, err := s.read(file, output, false)
	if err != nil {
		return m, err
	}
	markScaled(m.Children)
	first := make(map[object.Ref]*Child, len(m.Children))
	for _, c := range m.Children {
		if twin := first[c.Ref]; twin != nil {
			return m, c.fault(fmt.Errorf("is also rendered at %s; give one of them another name", twin.Path))
		}
		if first[c.Ref] = c; c.Ref == s.Parent {
			return m, c.fault(errors.New("is the parent itself, which cannot be its own child; use status.jsonnet or a hook to change it"))
		}
		c.Digest = digest(c.fixed())
	}
	slices.SortFunc(m.Children, func(a, b *Child) int { return cmp.Or(cmp.Compare(a.Wave, b.Wave), object.Compare(a.Ref, b.Ref)) })
	return m, nil
}

// Handlers checks the output of one handler file, and keeps its order.
func (s Scope) Handlers(file string, output engine.Result) (Manifest, error) {
	return s.read(file, output, true)
}

func (s Scope) read(file string, output engine.Result, handler bool) (Manifest, error) {
	m := Manifest{Pending: output.Pending}
	var defined []kinds.Resource
	for _, item := range output.Objects {
		c := &Child{File: file, Path: item.Path}
		if err := kjson.Unmarshal(item.JSON, &c.Content); err != nil {
			return m, fmt.Errorf("%s: %s: %w", file, item.Path, err)
		}
		if err := c.identify(handler); err != nil {
			return m, c.fault(err)
		}
		if c.Ref.IsCRD() {
			defined = append(defined, kinds.FromCRD(c.Content)...)
		}
		m.Children = append(m.Children, c)
	}
	siblings := kinds.NewSet(defined)
	for _, c := range m.Children {
		for _, step := range []func() error{func() error { return s.place(c, siblings) }, c.readOptions, c.prepare} {
			if err := step(); err != nil {
				return m, c.fault(err)
			}
		}
	}
	return m, nil
}

// Fault is an object that a template should not have yielded.
type Fault struct {
	// Where names the file, the path in the output and the object.
	Where string
	Err   error
}

func (f *Fault) Error() string { return f.Where + " " + f.Err.Error() }
func (f *Fault) Unwrap() error { return f.Err }

func (c *Child) fault(err error) error {
	name := c.Ref.Kind
	if c.Ref.Name+c.GenerateName != "" {
		name += " " + c.Ref.Name + c.GenerateName
	}
	return &Fault{Where: fmt.Sprintf("%s: %s (%s)", c.File, c.Path, name), Err: err}
}

func (c *Child) metadata() map[string]any {
	meta, _ := c.Content["metadata"].(map[string]any)
	return meta
}

func (c *Child) identify(handler bool) error {
	u := unstructured.Unstructured{Object: c.Content}
	c.Ref.Kind = u.GetKind()
	version, err := schema.ParseGroupVersion(u.GetAPIVersion())
	if err != nil {
		return fmt.Errorf("has the apiVersion %q; write GROUP/VERSION", u.GetAPIVersion())
	}
	c.Ref.Group, c.Resource.Version = version.Group, version.Version
	meta := c.metadata()
	for _, key := range []string{"name", "namespace", "generateName"} {
		if _, isText := meta[key].(string); !isText && meta[key] != nil {
			return fmt.Errorf("has a metadata.%s that is not a string", key)
		}
	}
	if c.Ref.Name, c.Ref.Namespace = u.GetName(), u.GetNamespace(); c.Ref.Name == "" {
		c.GenerateName = u.GetGenerateName()
	}
	switch {
	case c.GenerateName != "" && !handler:
		return errors.New("uses generateName, which only handlers may; give it a metadata.name")
	case c.Ref.Name+c.GenerateName == "":
		return errors.New("has no metadata.name")
	case !inventory.IsPathSegment(c.Ref.Name+c.GenerateName) || c.Ref.Namespace != "" && !inventory.IsPathSegment(c.Ref.Namespace):
		return errors.New(`has a name or namespace that Kubernetes cannot store; leave out "/" and "%"`)
	}
	// A copy of a looked-up object carries these, and they would act as preconditions or be refused.
	for _, key := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds", "managedFields", "selfLink"} {
		delete(meta, key)
	}
	delete(c.Content, "status")
	return nil
}

// place finds the child's resource and settles its namespace.
func (s Scope) place(c *Child, siblings *kinds.Set) error {
	version := c.Resource.Version
	if c.Resource, c.Unserved = s.Kind(c.Ref.GroupKind(), version); c.Unserved != nil {
		var err error
		if c.Resource, err = siblings.Kind(c.Ref.GroupKind(), version); err != nil {
			// Its scope is unknown, so its identity is only a guess, and it stays out of the inventory.
			c.Ref.Namespace = cmp.Or(c.Ref.Namespace, HomeOf(s.Parent))
			return nil
		}
		c.Defined = true
	}
	if s.Allowed != nil && !c.Resource.In(s.Allowed) {
		return fmt.Errorf(`is not among the watch's "children"; add %q there`, c.Resource.String())
	}
	if !c.Resource.Namespaced {
		c.Ref.Namespace = ""
		delete(c.metadata(), "namespace")
		return nil
	}
	if c.Ref.Namespace = cmp.Or(c.Ref.Namespace, HomeOf(s.Parent)); c.Ref.Namespace == "" {
		return errors.New("needs a metadata.namespace, since the parent is cluster-scoped")
	}
	c.metadata()["namespace"] = c.Ref.Namespace
	return nil
}

// HomeOf returns the namespace that a parent's children and look-ups default to.
func HomeOf(parent object.Ref) string {
	if parent.IsNamespace() {
		return parent.Name
	}
	return parent.Namespace
}

func markScaled(children []*Child) {
	targets := map[object.Ref]bool{}
	for _, c := range children {
		if target, _, _ := unstructured.NestedStringMap(c.Content, "spec", "scaleTargetRef"); c.Ref.IsAutoscaler() {
			version, _ := schema.ParseGroupVersion(target["apiVersion"])
			targets[object.Ref{Group: version.Group, Kind: target["kind"], Namespace: c.Ref.Namespace, Name: target["name"]}] = true
		}
	}
	for _, c := range children {
		c.scaled = targets[c.Ref]
	}
}

func digest(content map[string]any) string {
	data, _ := json.Marshal(content)
	return object.Hash(string(data))
}

// Digest changes when the manifest does, except for Secrets' values: it is stored on the parent, where a hash
// would let a short password be guessed.
func (m Manifest) Digest() string {
	parts := make([]string, len(m.Children))
	for i, c := range m.Children {
		if parts[i] = c.Digest; c.Ref.IsSecret() {
			parts[i] = digest(without(c.sent, "data"))
		}
	}
	return object.Hash(parts...)
}

// Find returns the child that a document with this identity would be if kubectl applied it in a namespace.
func (m Manifest) Find(ref object.Ref, namespace string) *Child {
	for _, c := range m.Children {
		if c.Ref.GroupKind() == ref.GroupKind() && c.Ref.Name == ref.Name && (c.Ref.Namespace == "" || c.Ref.Namespace == cmp.Or(ref.Namespace, namespace)) {
			return c
		}
	}
	return nil
}
