// Package inventory is the annotation in which a parent lists its children and its handlers' progress.
//
// The protocol is write-ahead: a child is listed before it is first applied and until it is really gone, and an
// event is recorded before its handlers run. Whoever edits a parent can edit this too, so an entry proves nothing
// alone: it only says where to look for objects that are ours.
package inventory

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
)

const version = 1

// ErrNewer is an inventory that a later release wrote. Rebuilding it would forget what this one cannot read.
var ErrNewer = errors.New("was written by a newer release; upgrade the controller")

// Inventory is the annotation, decoded.
type Inventory struct {
	// UID is the parent's, which tells a copied annotation from one of its own.
	UID      string
	Children map[object.Ref]Entry
	Events   Events
	// SyncedAt is a hash of the last sync-at value handled, for a parent whose status is not ours to write.
	// SyncFailure is the reason for which that pass failed, if it did.
	SyncedAt, SyncFailure string
}

// Entry is what is remembered of one child.
type Entry struct {
	// Completed is the digest of a Job that ran to its end.
	Completed string
}

// Events records how far the handlers have got.
type Events struct {
	// Number counts events, and is part of their objects' generated names.
	Number uint64 `json:"number,omitempty"`
	// New says that oncreate is still to come.
	New bool `json:"new,omitempty"`
	// Started is the event whose objects may not all have been created yet.
	Started string `json:"started,omitempty"`
	// Manifest is the digest of the last manifest that was applied, with Secrets' values left out.
	Manifest string `json:"manifest,omitempty"`
	// SecretChanged stands in for what Manifest leaves out. It is set before such a change is applied.
	SecretChanged bool `json:"secretChanged,omitempty"`
	// Finished names the objects of the open event that are done with: created, or for beforedelete seen ready.
	// Cleared says that all of beforedelete's were.
	Finished []string `json:"finished,omitempty"`
	Cleared  bool     `json:"cleared,omitempty"`
}

// stored is format 1. Children are grouped by "Kind.group" and then by namespace, to fit many in an annotation.
type stored struct {
	Version     int                            `json:"v"`
	UID         string                         `json:"uid,omitempty"`
	Children    map[string]map[string][]string `json:"children,omitempty"`
	Completed   map[string]string              `json:"completed,omitempty"`
	Events      Events                         `json:"events,omitzero"`
	SyncedAt    string                         `json:"syncedAt,omitempty"`
	SyncFailure string                         `json:"syncFailure,omitempty"`
}

// New returns an empty inventory.
func New(uid string) Inventory { return Inventory{UID: uid, Children: map[object.Ref]Entry{}} }

// Clone returns a copy that can be changed.
func (i Inventory) Clone() Inventory {
	i.Children, i.Events.Finished = maps.Clone(i.Children), slices.Clone(i.Events.Finished)
	return i
}

// Has reports whether a child is listed.
func (i Inventory) Has(ref object.Ref) bool {
	_, ok := i.Children[ref]
	return ok
}

// Add lists a child, and keeps what is already remembered of it.
func (i Inventory) Add(ref object.Ref) {
	if !i.Has(ref) {
		i.Children[ref] = Entry{}
	}
}

// Refs returns the children in the order of applying.
func (i Inventory) Refs() []object.Ref {
	return slices.SortedFunc(maps.Keys(i.Children), object.Compare)
}

// Encode returns the annotation's value. Equal inventories give equal text.
func (i Inventory) Encode() string {
	s := stored{Version: version, UID: i.UID, Events: i.Events, SyncedAt: i.SyncedAt, SyncFailure: i.SyncFailure,
		Children: map[string]map[string][]string{}, Completed: map[string]string{}}
	for _, ref := range i.Refs() {
		kind := ref.GroupKind().String()
		if s.Children[kind] == nil {
			s.Children[kind] = map[string][]string{}
		}
		s.Children[kind][ref.Namespace] = append(s.Children[kind][ref.Namespace], ref.Name)
		if digest := i.Children[ref].Completed; digest != "" {
			s.Completed[ref.Key()] = digest
		}
	}
	data, _ := json.Marshal(s)
	return string(data)
}

// Of reads one watch's inventory from a parent. With an error, which names the annotation, it is empty.
func Of(watch string, parent *object.Live) (Inventory, error) {
	key := object.InventoryPrefix + watch
	i, err := Decode(parent.Annotations[key])
	if err != nil {
		return New(""), fmt.Errorf("the annotation %s %w", key, err)
	}
	return i, nil
}

// Decode reads the annotation's value.
func Decode(text string) (Inventory, error) {
	var s stored
	err := json.Unmarshal([]byte(text), &s)
	switch {
	case s.Version > version:
		return Inventory{}, fmt.Errorf("has format %d: it %w", s.Version, ErrNewer)
	case err != nil || s.Version != version:
		return Inventory{}, errors.New("is damaged")
	}
	i := New(s.UID)
	i.Events, i.SyncedAt, i.SyncFailure = s.Events, s.SyncedAt, s.SyncFailure
	for name, namespaces := range s.Children {
		kind := schema.ParseGroupKind(name)
		for namespace, names := range namespaces {
			for _, name := range names {
				ref := object.Ref{Group: kind.Group, Kind: kind.Kind, Namespace: namespace, Name: name}
				if kind.Kind == "" || !IsPathSegment(name) || namespace != "" && !IsPathSegment(namespace) {
					return Inventory{}, errors.New("is damaged")
				}
				i.Children[ref] = Entry{}
				if ref.IsJob() {
					i.Children[ref] = Entry{Completed: s.Completed[ref.Key()]}
				}
			}
		}
	}
	return i, nil
}

// IsPathSegment reports whether a name or namespace can be part of an object's URL.
func IsPathSegment(name string) bool {
	return name != "" && name != "." && name != ".." && !strings.ContainsAny(name, "/%")
}
