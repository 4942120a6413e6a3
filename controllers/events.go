package controllers

import (
	"fmt"
	"strings"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"

	"github.com/jsonnet-controller/jsonnet-controller/internal/apply"
	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
	"github.com/jsonnet-controller/jsonnet-controller/internal/plan"
	"github.com/jsonnet-controller/jsonnet-controller/internal/status"
)

func (p *pass) logger() logr.Logger { return p.log.WithValues("parent", p.parent.Ref().Key()) }

// event goes to the log as well, which outlives the parent and its namespace.
func (p *pass) event(kind, reason, message string) {
	p.logger().Info(message, "reason", reason)
	p.emit(kind, reason, message)
}

func (p *pass) emit(kind, reason, message string) {
	parent := p.parent
	p.events.Event(&corev1.ObjectReference{APIVersion: parent.APIVersion, Kind: parent.Kind, Namespace: parent.Namespace, Name: parent.Name, UID: parent.UID},
		kind, reason, status.Cut(message))
}

// warnOnce is for a state that every pass finds again.
func (p *pass) warnOnce(reason, message string) {
	if p.memory.warned[reason] != message {
		put(&p.memory.warned, reason, message)
		p.event(corev1.EventTypeWarning, reason, message)
	}
}

// announce reports what was written to children, in one line for each kind of action.
func (p *pass) announce(outcomes []apply.Outcome) {
	byAction := map[plan.Action][]object.Ref{}
	for _, o := range outcomes {
		if o.Err == nil && (o.Wrote() || o.Action == plan.Released) {
			byAction[o.Action] = append(byAction[o.Action], o.Ref)
			p.measure.Acted(string(o.Action))
			if o.Action == plan.Repaired {
				p.measure.Repaired()
			}
		}
	}
	for action, refs := range byAction {
		// Creating alone cannot loop.
		p.churned = p.churned || action != plan.Created && action != plan.Held && !p.parent.Deleting()
		if reason := eventReason(action); reason != "" && !p.parent.Deleting() {
			p.event(corev1.EventTypeNormal, reason, string(action)+" "+summary(refs))
		} else {
			p.logger().Info(string(action) + " " + summary(refs))
		}
	}
}

// eventReason is empty for routine success.
func eventReason(action plan.Action) string {
	switch action {
	case plan.Repaired:
		return "DriftRepaired"
	case plan.Deleted:
		return "Pruned"
	case plan.Released:
		return "Released"
	case plan.Recreated:
		return "Recreated"
	case plan.Adopted:
		return "Adopted"
	}
	return ""
}

// retention warns of the children that are kept for their data, and returns a note for the status.
func (p *pass) retention(pruned []apply.Outcome) string {
	var kept []object.Ref
	for _, o := range pruned {
		if o.Action == plan.Retained {
			kept = append(kept, o.Ref)
		}
	}
	if len(kept) == 0 {
		return ""
	}
	note := fmt.Sprintf(`no longer rendered, but kept for their data until the parent is deleted: %s; annotate them with %s: "true" to have them pruned`, summary(kept), object.Prune)
	// After a restart, the status shows that the Event was sent before.
	if current, _ := status.Current(p.parent); !strings.Contains(current.Message, note) {
		p.warnOnce("Retained", note)
	}
	return "; " + note
}

func names(refs []object.Ref) []string {
	list := make([]string, len(refs))
	for i, ref := range refs {
		list[i] = ref.String()
	}
	return list
}

func summary(refs []object.Ref) string {
	const most = 8
	if len(refs) > most {
		return fmt.Sprintf("%s and %d more", summary(refs[:most]), len(refs)-most)
	}
	return strings.Join(names(refs), ", ")
}
