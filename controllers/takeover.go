package controllers

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/jsonnet-controller/jsonnet-controller/internal/inventory"
	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
	"github.com/jsonnet-controller/jsonnet-controller/internal/plan"
)

// hasShellMarks reports whether the parent has marks of the shell-script controller that this watch should
// replace.
func (p *pass) hasShellMarks() bool {
	_, annotated := p.parent.Annotations[object.ShellManifest]
	marked := annotated || slices.Contains(p.parent.Finalizers, p.options.ControllerName)
	return marked && p.project.Load().SucceedsShell(p.current(), p.resource)
}

// takeOver claims the children that the shell controller listed, and then drops its marks. Until then it can be
// interrupted and repeated at any point.
func (p *pass) takeOver(ctx context.Context, manifest plan.Manifest) error {
	if !p.shell {
		return nil
	}
	listed, readable := inventory.DecodeShell(p.parent.Annotations[object.ShellManifest])
	var left []object.Ref
	a := p.applier()
	for _, l := range listed {
		c, settled := manifest.Find(l.Ref, p.key.Namespace), false
		if c != nil {
			err := c.Unserved
			if err == nil {
				settled, err = a.TakeOver(ctx, c, l)
			}
			if err != nil && !c.Defined {
				return p.about(c.Ref, err)
			}
		}
		if !settled {
			l.Ref.Namespace = cmp.Or(l.Ref.Namespace, p.key.Namespace)
			left = append(left, l.Ref)
		}
	}
	// A pending template may yet render more of what is listed.
	if len(manifest.Pending) > 0 {
		return nil
	}
	p.shell = false
	if err := p.record(ctx); err != nil {
		return err
	}
	p.logger().Info("Took the parent over from the shell-script controller")
	if !readable {
		p.event(corev1.EventTypeWarning, "NotTakenOver", "the annotation "+object.ShellManifest+" could not be read, so no object was taken over")
	}
	if len(left) > 0 {
		// The annotation is gone now, so the log gets the whole list.
		p.logger().Info("Objects that the shell-script controller listed were left alone", "objects", names(left))
		p.event(corev1.EventTypeWarning, "NotTakenOver", "left alone, because the template does not render them or they are not as the old annotation lists them: "+summary(left))
	}
	return nil
}
