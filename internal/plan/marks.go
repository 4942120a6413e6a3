package plan

import (
	"bytes"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
)

// MissingVersion is a resource version that no object has. An apply that carries it creates a missing object and
// is refused for an existing one, so a stranger is safe even from a stale cache.
const MissingVersion = "1"

func (p Policy) references(c *Child, live *object.Live) bool {
	return !p.BeforeDelete && !p.Keeps(c, live) && p.Owner.MayReference(c.Ref)
}

// reference only claims to be the controller where no one else does, since there can be just one.
func (p Policy) reference(others []metav1.OwnerReference) metav1.OwnerReference {
	o := p.Owner
	reference := metav1.OwnerReference{APIVersion: o.APIVersion, Kind: o.Parent.Kind, Name: o.Parent.Name, UID: o.UID}
	if !slices.ContainsFunc(others, func(r metav1.OwnerReference) bool { return r.UID != o.UID && r.Controller != nil && *r.Controller }) {
		reference.Controller = new(true)
	}
	return reference
}

func (p Policy) foreignReferences(references []metav1.OwnerReference) []metav1.OwnerReference {
	return slices.DeleteFunc(slices.Clone(references), func(r metav1.OwnerReference) bool { return r.UID == p.Owner.UID })
}

// othersOn also leaves out a reference that was given for an earlier parent.
func (p Policy) othersOn(live *object.Live) []metav1.OwnerReference {
	return slices.DeleteFunc(p.foreignReferences(live.OwnerReferences), func(r metav1.OwnerReference) bool {
		return string(r.UID) == live.Annotations[object.Referenced]
	})
}

// Label adds the labels that put an object in this watch's cache to a copy that Body returned.
func (p Policy) Label(body map[string]any) {
	labels := edit(body["metadata"].(map[string]any), "labels")
	if labels[object.OwnerLabel] = p.Owner.Label; p.Shard != "" {
		labels[object.ShardLabel] = p.Shard
	}
}

// Desired returns what to apply over exactly this version of live, or in place of nothing if live is nil.
func (p Policy) Desired(c *Child, live *object.Live) map[string]any {
	body := p.honouring(live, c.Body(live))
	p.Label(body)
	u := unstructured.Unstructured{Object: body}
	annotations := edit(body["metadata"].(map[string]any), "annotations")
	annotations[object.Digest], annotations[object.Parent] = c.Digest, p.Owner.Address()
	var existing []metav1.OwnerReference
	if u.SetResourceVersion(MissingVersion); live != nil {
		u.SetResourceVersion(live.ResourceVersion)
		existing = p.othersOn(live)
	}
	if p.references(c, live) {
		rendered := p.foreignReferences(u.GetOwnerReferences())
		u.SetOwnerReferences(append(rendered, p.reference(slices.Concat(rendered, existing))))
		annotations[object.Referenced] = string(p.Owner.UID)
	}
	return body
}

// Remark returns the metadata patch that sets a child's marks right, or nil if they are. It serves children that
// are not applied, and marks that an apply cannot take back.
func (p Policy) Remark(c *Child, live *object.Live) map[string]any {
	patch := metadataPatch{}
	patch.set("labels", live.Labels, object.OwnerLabel, p.Owner.Label)
	patch.set("labels", live.Labels, object.ShardLabel, p.Shard)
	patch.set("annotations", live.Annotations, object.Parent, p.Owner.Address())
	// Deleting reads these from the live object, so they follow the template even where a change is held, refused
	// or never made. A prune annotation that someone else set is only overruled to keep the child.
	rendered := (&unstructured.Unstructured{Object: c.Content}).GetAnnotations()
	if c.Keep || live.Annotations[object.Prune] == "" || p.wrotePrune(live) {
		patch.set("annotations", live.Annotations, object.Prune, rendered[object.Prune])
	}
	if c.CreateOnly {
		patch.set("annotations", live.Annotations, object.Wave, rendered[object.Wave])
	}
	switch want := p.references(c, live); {
	case want:
		patch.set("annotations", live.Annotations, object.Referenced, string(p.Owner.UID))
		if !p.Owner.ReferencedBy(live) {
			patch["ownerReferences"] = append(p.othersOn(live), p.reference(p.othersOn(live)))
		}
	case !c.rendersReference(p.Owner):
		p.unreference(patch, live)
	}
	return patch.orNil()
}

// rendersReference reports whether the template itself asks for a reference to the parent.
func (c *Child) rendersReference(o object.Owner) bool {
	return slices.ContainsFunc((&unstructured.Unstructured{Object: c.Content}).GetOwnerReferences(),
		func(r metav1.OwnerReference) bool { return r.UID == o.UID })
}

// honouring leaves the prune annotation out of content if someone else has set it to "false", so that it is not
// taken for drift and repaired.
func (p Policy) honouring(live *object.Live, content map[string]any) map[string]any {
	if live == nil || live.Annotations[object.Prune] != "false" || p.wrotePrune(live) {
		return content
	}
	content = maps.Clone(content)
	delete(edit(edit(content, "metadata"), "annotations"), object.Prune)
	return content
}

func (p Policy) wrotePrune(live *object.Live) bool {
	return slices.ContainsFunc(live.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == p.Owner.FieldManager() && entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:`+object.Prune+`"`))
	})
}

// LetGo returns the metadata patch that keeps the garbage collector off a child, or nil if none is needed. The
// owner label stays, so that a parent of the same name takes the child back.
func (p Policy) LetGo(live *object.Live) map[string]any {
	patch := metadataPatch{}
	patch.set("labels", live.Labels, object.OwnerLabel, p.Owner.Label)
	if p.Owner.ReferencedBy(live) {
		p.unreference(patch, live)
	}
	return patch.orNil()
}

func (p Policy) unreference(patch metadataPatch, live *object.Live) {
	patch.set("annotations", live.Annotations, object.Referenced, "")
	if p.Owner.ReferencedBy(live) {
		patch["ownerReferences"] = p.othersOn(live)
	}
}

type metadataPatch map[string]any

// set removes the key if want is empty.
func (m metadataPatch) set(field string, have map[string]string, key, want string) {
	switch {
	case have[key] == want:
	case want == "":
		edit(m, field)[key] = nil
	default:
		edit(m, field)[key] = want
	}
}

func (m metadataPatch) orNil() map[string]any {
	if len(m) == 0 {
		return nil
	}
	return m
}
