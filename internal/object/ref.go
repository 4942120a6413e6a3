// Package object says what an object is to the controller: its identity, its place in the order of applying,
// and the marks that tie it to a parent.
package object

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Ref identifies an object. It has no API version, because all versions of a kind are the same objects.
type Ref struct {
	Group, Kind, Namespace, Name string
}

// GroupKind returns the object's kind.
func (r Ref) GroupKind() schema.GroupKind { return schema.GroupKind{Group: r.Group, Kind: r.Kind} }

// Key returns "namespace/name", or the name of a cluster-scoped object.
func (r Ref) Key() string {
	if r.Namespace == "" {
		return r.Name
	}
	return r.Namespace + "/" + r.Name
}

// String names the object in a message: "Deployment shop/web".
func (r Ref) String() string { return r.Kind + " " + r.Key() }

func (r Ref) is(group, kind string) bool { return r.Group == group && r.Kind == kind }

// The kinds that have rules of their own.
func (r Ref) IsSecret() bool     { return r.is("", "Secret") }
func (r Ref) IsNamespace() bool  { return r.is("", "Namespace") }
func (r Ref) IsPod() bool        { return r.is("", "Pod") }
func (r Ref) IsClaim() bool      { return r.is("", "PersistentVolumeClaim") }
func (r Ref) IsJob() bool        { return r.is("batch", "Job") }
func (r Ref) IsAutoscaler() bool { return r.is("autoscaling", "HorizontalPodAutoscaler") }
func (r Ref) IsCRD() bool        { return r.is("apiextensions.k8s.io", "CustomResourceDefinition") }

// HoldsData reports whether deleting an object of this kind destroys something that no template can bring back.
func (r Ref) HoldsData() bool {
	return r.IsClaim() || r.IsNamespace() || r.IsCRD() || r.is("", "PersistentVolume")
}

// Stage orders the children of one wave: what others live in, then what pods and bindings refer to, then the
// rest. Children of one stage may be applied at the same time.
func (r Ref) Stage() int {
	switch {
	case r.IsNamespace() || r.IsCRD():
		return 0
	case r.IsSecret() || r.is("", "ConfigMap") || r.is("", "ServiceAccount") ||
		r.is("rbac.authorization.k8s.io", "Role") || r.is("rbac.authorization.k8s.io", "ClusterRole"):
		return 1
	}
	return 2
}

// Compare is a total order that follows Stage.
func Compare(a, b Ref) int {
	return cmp.Or(cmp.Compare(a.Stage(), b.Stage()), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Group, b.Group),
		cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

// Hash returns 32 hexadecimal digits of the parts' SHA-256. Results are stored in clusters, so it never changes.
func Hash(parts ...string) string {
	h := sha256.New()
	for _, part := range parts {
		h.Write([]byte(part))
		h.Write([]byte{0})
	}
	return hex.EncodeToString(h.Sum(nil)[:16])
}
