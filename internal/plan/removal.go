package plan

import (
	"cmp"
	"slices"

	"github.com/jsonnet-controller/jsonnet-controller/internal/inventory"
	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
)

// Occasion is why children are being removed.
type Occasion int

// The occasions, from the most careful to the least.
const (
	// Release lets every child go.
	Release Occasion = iota
	// Prune removes what dropped out of the manifest.
	Prune
	// Finalize removes the children of a deleted parent.
	Finalize
)

// Removal is what should happen to one inventory entry.
type Removal struct {
	Ref object.Ref
	// Live is nil if the object is gone.
	Live   *object.Live
	Action Action
	Wave   int
}

// Fate returns what should happen to one entry, considered alone.
func (p Policy) Fate(live *object.Live, occasion Occasion) Action {
	switch {
	case live == nil || !p.Owner.Owns(live):
		return Forgotten
	case occasion == Release || p.Keeps(nil, live) || occasion == Finalize && p.Owner.Orphaned(live):
		return Released
	case live.Deleting():
		return Terminating
	case occasion == Prune && holdsData(live) && live.Annotations[object.Prune] != "true":
		return Retained
	}
	return Deleted
}

func holdsData(live *object.Live) bool {
	return live.Ref().HoldsData() || live.Ref().IsSecret() && live.Annotations[object.Generate] != ""
}

// Removals fills in each entry's action, and sorts the entries into the reverse of the order of applying. Staying
// lists the children that the manifest still has.
func (p Policy) Removals(entries []Removal, staying []object.Ref, occasion Occasion) {
	// What a Namespace or a CRD would take down with it decides that one's fate.
	spared := map[object.Ref]Action{}
	for _, ref := range append(slices.Clone(staying), p.Owner.Parent) {
		if occasion == Prune {
			spared[ref] = Retained
		}
	}
	for i := range entries {
		e := &entries[i]
		if e.Action = p.Fate(e.Live, occasion); e.Live != nil {
			e.Wave = WaveOf(e.Live)
		}
		if e.Action == Released || e.Action == Retained {
			spared[e.Ref] = e.Action
		}
	}
	for i := range entries {
		if e := &entries[i]; e.Action == Deleted && e.Ref.Stage() == 0 {
			e.Action = containerFate(e.Live, spared)
		}
		if e := &entries[i]; e.Action == Terminating && p.Encloses(e.Ref) {
			e.Action = Forgotten
		}
	}
	slices.SortFunc(entries, func(a, b Removal) int { return cmp.Or(cmp.Compare(b.Wave, a.Wave), object.Compare(b.Ref, a.Ref)) })
}

// Encloses reports whether a child is the parent's own Namespace. That cannot go before the parent does, so it is
// not waited for.
func (p Policy) Encloses(child object.Ref) bool {
	return child.IsNamespace() && child.Name == p.Owner.Parent.Namespace
}

func containerFate(container *object.Live, spared map[object.Ref]Action) Action {
	contains := func(ref object.Ref) bool { return ref.Namespace == container.Name }
	if container.Ref().IsCRD() {
		spec, _ := container.Body()["spec"].(map[string]any)
		names, _ := spec["names"].(map[string]any)
		contains = func(ref object.Ref) bool { return spec["group"] == ref.Group && names["kind"] == ref.Kind }
	}
	fate := Deleted
	for ref, action := range spared {
		if contains(ref) && fate != Released {
			fate = action
		}
	}
	return fate
}

// AllOrphaned reports whether the parent was deleted with --cascade=orphan: some child had our owner reference,
// and none still has it.
func (p Policy) AllOrphaned(entries []Removal) bool {
	orphans := false
	for _, e := range entries {
		if e.Live != nil && p.Owner.Owns(e.Live) {
			if p.Owner.ReferencedBy(e.Live) {
				return false
			}
			orphans = orphans || p.Owner.Orphaned(e.Live)
		}
	}
	return orphans
}

// Dropped splits an inventory into the children that the manifest no longer has, and those that it does.
func (m Manifest) Dropped(listed inventory.Inventory) (dropped, staying []object.Ref) {
	listed = listed.Clone()
	for _, c := range m.Children {
		staying = append(staying, c.Ref)
		delete(listed.Children, c.Ref)
	}
	return listed.Refs(), staying
}
