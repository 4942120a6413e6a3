package object

import (
	"bytes"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Prefix starts the controller's finalizers, labels and annotations.
const Prefix = "jsonnet-controller.io/"

// InventoryPrefix, followed by a watch's name, is the annotation that lists a parent's children.
const InventoryPrefix = "inventory." + Prefix

const managerPrefix = "jsonnet-controller/"

// Annotations that users set on a parent.
const (
	Suspend = Prefix + "suspend"
	SyncAt  = Prefix + "sync-at"
)

// Annotations that templates set on a child.
const (
	Wave     = Prefix + "wave"
	WaitFor  = Prefix + "wait-for"
	Prune    = Prefix + "prune"
	Update   = Prefix + "update"
	Adopt    = Prefix + "adopt"
	Generate = Prefix + "generate"
)

// Marks that the controller puts on a child.
const (
	// OwnerLabel holds Owner.Label.
	OwnerLabel = Prefix + "owner"
	// ShardLabel lets a shard cache only its own children.
	ShardLabel = Prefix + "shard"
	// Digest is the hash of what was last applied. A Secret's is as private as the Secret.
	Digest = Prefix + "digest"
	// Parent spells out what OwnerLabel hashes, so that a would-be adopter can ask that parent.
	Parent = Prefix + "parent"
	// Referenced holds the UID that the child was given an owner reference to. A child that has it and has lost
	// the reference was orphaned.
	Referenced = Prefix + "referenced"
)

// Annotations of other tools.
const (
	LastApplied   = "kubectl.kubernetes.io/last-applied-configuration"
	ShellManifest = "jsonnetManifest"
)

// IsMark reports whether a label, annotation or finalizer is in the controller's domain.
func IsMark(key string) bool {
	return strings.HasPrefix(key, Prefix) || strings.HasPrefix(key, InventoryPrefix)
}

// Owner is a parent as one watch sees it.
type Owner struct {
	Watch      string
	Parent     Ref
	APIVersion string
	UID        types.UID
	// Label survives a restore, because the UID is no part of it.
	Label string
}

// OwnerOf returns the owner of the children that a watch renders for parent.
func OwnerOf(watch string, parent *Live) Owner {
	ref := parent.Ref()
	return Owner{Watch: watch, Parent: ref, APIVersion: parent.APIVersion, UID: parent.UID,
		Label: Hash(watch, ref.Group, ref.Kind, ref.Namespace, ref.Name)}
}

// Finalizer holds the parent until its children are gone.
func (o Owner) Finalizer() string { return Prefix + o.Watch }

// InventoryKey is the parent's annotation that lists its children.
func (o Owner) InventoryKey() string { return InventoryPrefix + o.Watch }

// FieldManager is the name that the watch writes under.
func (o Owner) FieldManager() string { return managerPrefix + o.Watch }

// Address is the value of the Parent annotation.
func (o Owner) Address() string {
	return strings.Join([]string{o.Watch, o.Parent.Group, o.Parent.Kind, o.Parent.Namespace, o.Parent.Name}, "/")
}

// ParseAddress reads the Parent annotation.
func ParseAddress(address string) (watch string, parent Ref, ok bool) {
	parts := strings.Split(address, "/")
	if len(parts) != 5 || parts[2] == "" || parts[4] == "" {
		return "", Ref{}, false
	}
	return parts[0], Ref{Group: parts[1], Kind: parts[2], Namespace: parts[3], Name: parts[4]}, true
}

// Owns reports whether child is ours: it has our label, or an owner reference that we wrote. A reference alone
// is not enough, since a StatefulSet's pods, or another watch's children, point at the same parent.
func (o Owner) Owns(child *Live) bool {
	if child.Labels[OwnerLabel] == o.Label {
		return true
	}
	return o.ReferencedBy(child) && slices.ContainsFunc(child.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == o.FieldManager() && entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(o.UID))
	})
}

// ReferencedBy reports whether child has an owner reference to the parent.
func (o Owner) ReferencedBy(child *Live) bool {
	return slices.ContainsFunc(child.OwnerReferences, func(r metav1.OwnerReference) bool { return r.UID == o.UID })
}

// Orphaned reports whether child has lost the owner reference that we gave it.
func (o Owner) Orphaned(child *Live) bool {
	return child.Annotations[Referenced] == string(o.UID) && !o.ReferencedBy(child)
}

// MayReference reports whether Kubernetes allows an owner reference from child to the parent.
func (o Owner) MayReference(child Ref) bool {
	return o.Parent.Namespace == "" || o.Parent.Namespace == child.Namespace
}

// StatusWriters returns the names of the watches that have written the parent's status.
func StatusWriters(parent *Live) (watches []string) {
	for _, entry := range parent.ManagedFields {
		if name, ours := strings.CutPrefix(entry.Manager, managerPrefix); ours && entry.Subresource == "status" {
			watches = append(watches, name)
		}
	}
	return watches
}
