package controllers

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validation"

	"github.com/jsonnet-controller/jsonnet-controller/internal/cluster"
	"github.com/jsonnet-controller/jsonnet-controller/internal/inventory"
	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
	"github.com/jsonnet-controller/jsonnet-controller/internal/status"
)

// load reads the parent's inventory, and adds what this process saw someone overwrite.
func (p *pass) load() error {
	uid := string(p.parent.UID)
	listed, err := inventory.Of(p.watch.Name, p.parent)
	if errors.Is(err, inventory.ErrNewer) {
		return failed(status.ApplyFailed, err)
	}
	if _, annotated := p.parent.Annotations[p.policy.Owner.InventoryKey()]; annotated && err != nil {
		p.warnOnce("InventoryRebuilt", err.Error()+", and is rebuilt from the template")
	}
	for _, o := range p.overwritten {
		earlier, err := inventory.Decode(o.inventory)
		if err != nil || earlier.UID != uid {
			continue
		}
		if listed.UID != uid || listed.Events.Number < earlier.Events.Number {
			listed, earlier = earlier, listed
		}
		for ref := range earlier.Children {
			listed.Add(ref)
		}
	}
	p.lost = listed.UID != uid
	p.inventory, p.known, p.shell = listed, listed.Clone(), p.hasShellMarks()
	return nil
}

func (p *pass) forgetOverwritten() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.memory.overwritten = slices.DeleteFunc(p.memory.overwritten, func(o overwritten) bool { return slices.Contains(p.overwritten, o) })
}

// record writes the inventory and the finalizer if they differ from the parent's, or removes them from a parent
// that has no use for them.
func (p *pass) record(ctx context.Context) error {
	if !p.parent.Deleting() && !p.shell && len(p.inventory.Children) == 0 && !p.templates.HasHandlers() {
		return p.unmark(ctx)
	}
	p.inventory.UID = string(p.parent.UID)
	return p.writeMarks(ctx, p.inventory.Encode())
}

func (p *pass) unmark(ctx context.Context) error {
	p.shell = false
	return p.writeMarks(ctx, "")
}

// writeMarks takes an empty inventory to mean no marks at all.
func (p *pass) writeMarks(ctx context.Context, text string) error {
	if isGhost(p.parent) {
		p.updateGhost(text)
		return nil
	}
	owner := p.policy.Owner
	dropShell := p.hasShellMarks() && !p.shell
	annotations := map[string]any{}
	if old, annotated := p.parent.Annotations[owner.InventoryKey()]; text == "" && annotated {
		annotations[owner.InventoryKey()] = nil
	} else if text != old {
		annotations[owner.InventoryKey()] = text
	}
	if _, annotated := p.parent.Annotations[object.ShellManifest]; annotated && dropShell {
		annotations[object.ShellManifest] = nil
	}
	// No finalizer can be added during a deletion, so there the shell controller's stands in for ours to the end.
	finalizers := slices.DeleteFunc(slices.Clone(p.parent.Finalizers), func(f string) bool {
		return f == owner.Finalizer() && text == "" || f == p.options.ControllerName && dropShell && (text == "" || !p.parent.Deleting())
	})
	if text != "" && !p.parent.Deleting() && !slices.Contains(finalizers, owner.Finalizer()) {
		finalizers = append(finalizers, owner.Finalizer())
		p.mu.Lock()
		p.memory.markedAt = time.Now()
		p.mu.Unlock()
	}
	if len(annotations) == 0 && slices.Equal(finalizers, p.parent.Finalizers) {
		return nil
	}
	if err := p.checkRoom(text); err != nil {
		return err
	}
	written, err := p.client.PatchMetadata(ctx, p.resource, p.parent, map[string]any{"annotations": annotations, "finalizers": finalizers}, p.write())
	if err != nil {
		return staleOr(err, "writing the inventory")
	}
	// A Deployment's generation moves with its annotations, and a template can see the generation.
	p.unsettled = p.unsettled || p.memory.readsStatus && written.Generation != p.parent.Generation
	p.keepParent(written)
	return nil
}

func (p *pass) checkRoom(text string) error {
	annotations := map[string]string{}
	maps.Copy(annotations, p.parent.Annotations)
	annotations[p.policy.Owner.InventoryKey()] = text
	if text != "" && validation.ValidateAnnotationsSize(annotations) != nil {
		advice := "use shorter names, or several parents"
		if p.shell {
			advice = "make room by removing the white space from the annotation " + object.ShellManifest
		}
		return failed(status.ApplyFailed, fmt.Errorf("the names of %d children do not fit in the parent's annotations, which hold %d KiB; %s",
			len(p.inventory.Children), validation.TotalAnnotationSizeLimitB>>10, advice))
	}
	return nil
}

// write asks for no warning of a dropped status field, which is found by comparing and reported once.
func (p *pass) write() cluster.Write {
	return cluster.Write{Manager: p.policy.Owner.FieldManager(), Lenient: true}
}

// staleOr explains the failure of a write to the parent.
func staleOr(err error, doing string) error {
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return errStale
	}
	return fmt.Errorf("%s: %w", doing, err)
}

// keepParent carries on from our own write, which is no news to the hook or the queue.
func (p *pass) keepParent(written *object.Live) {
	m := p.memory
	if m.hooked == p.parent.ResourceVersion {
		m.hooked = written.ResourceVersion
	}
	// The write that takes off the last finalizer is never stored, and so has no version of its own.
	if store := p.parents.store(p.key.Namespace); written.Deleting() && len(written.Finalizers) == 0 && written.ResourceVersion == p.parent.ResourceVersion {
		store.Forget(written)
	} else {
		store.Put(written)
	}
	p.parent = written
	p.mu.Lock()
	defer p.mu.Unlock()
	m.wrote(written.UID, written.Revision())
}
