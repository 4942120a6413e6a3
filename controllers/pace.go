package controllers

import (
	"maps"
	"slices"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
	"github.com/jsonnet-controller/jsonnet-controller/internal/status"
)

// A parent may change its children or itself this often without anyone editing it.
const (
	churnBurst    = 30
	churnInterval = 5 * time.Second
)

// memory is what the process remembers of a parent. Losing it costs requests, and never an object.
type memory struct {
	inbox
	habits
}

// habits belong to whichever pass is running, and the queue allows only one.
type habits struct {
	uid   types.UID
	label string
	// intent and templates identify what the last pass worked from.
	intent, templates string
	// settled says that another pass has nothing to do before due, unless something happens.
	settled bool
	due     time.Time
	// resyncAt is when interval next applies everything.
	resyncAt time.Time
	failures int
	// restrainedUntil holds off all but a user's edit, after a killed render or too much churn.
	restrainedUntil time.Time
	churn           *rate.Limiter
	slowed          bool
	heavy           map[string]bool

	// hooked is the version of the parent that needs no call of the hook before hookAt.
	hooked string
	hookAt time.Time

	ownership map[object.Ref]string
	syncedAt  string
	// unpublished is a report that is still to be written to the status.
	unpublished *status.Report
	// backlogged says that the first status may wait for other parents' children.
	backlogged bool
	// readsStatus says that a render read the parent whole.
	readsStatus bool
	// stored is the fingerprint of a report that the server stored differently from how it was sent.
	stored string
	// storedAt is the parents' epoch from before that write.
	storedAt uint64
	reason   status.Reason
	// warned has the last warning of each reason.
	warned map[string]string
}

func after(wait time.Duration, priority int) reconcile.Result {
	return reconcile.Result{RequeueAfter: max(wait, time.Nanosecond), Priority: &priority}
}

// restraint returns how long the parent must wait. An edit of it or its templates ends the wait.
func (p *pass) restraint() time.Duration {
	m := p.memory
	if p.edited = m.intent != p.parent.Intent() || m.templates != p.digest; p.edited {
		m.restrainedUntil, m.churn, m.slowed, m.failures = time.Time{}, nil, false, 0
	}
	return time.Until(m.restrainedUntil)
}

// isNeeded empties the inbox, and reports whether there was anything in it or the last pass left work.
func (p *pass) isNeeded() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	m := p.memory
	p.prompted = m.woken || len(m.changes) > 0
	m.woken, m.changes = false, nil
	p.vanished, p.overwritten = maps.Clone(m.vanished), slices.Clone(m.overwritten)
	return p.prompted || p.edited || !m.settled || !m.due.IsZero() && !time.Now().Before(m.due)
}

// again asks for another pass no later than this.
func (p *pass) again(wait time.Duration) {
	if at := time.Now().Add(wait); p.nextAt.IsZero() || at.Before(p.nextAt) {
		p.nextAt = at
	}
}

// backOff doubles with each failure in a row.
func (h *habits) backOff(first, longest time.Duration) time.Duration {
	h.failures++
	return wait.Jitter(min(first<<min(h.failures-1, 16), longest), 0.1)
}

// resyncIsDue also schedules the next one.
func (p *pass) resyncIsDue() bool {
	m := p.memory
	if p.watch.Interval == 0 || time.Now().Before(m.resyncAt) {
		return false
	}
	first := m.resyncAt.IsZero()
	m.resyncAt = time.Now().Add(wait.Jitter(p.watch.Interval, 0.1))
	return !first
}

// pace decides when the parent is looked at next.
func (p *pass) pace() reconcile.Result {
	m := p.memory
	if p.churned && !p.edited && !p.policy.Force {
		p.slowIfChurning()
	}
	if p.nextAt.IsZero() {
		m.failures = 0
	}
	if p.ran {
		m.intent, m.templates, m.settled, m.due = p.parent.Intent(), p.digest, true, time.Time{}
	}
	for _, at := range []time.Time{p.nextAt, m.resyncAt, m.hookAt} {
		if at.After(p.started) && (m.due.IsZero() || at.Before(m.due)) {
			m.due = at
		}
	}
	switch {
	case p.unsettled:
		m.settled = false
		return after(0, priorityChange)
	case m.unpublished != nil && m.backlogged:
		return after(0, priorityResync)
	case m.due.IsZero():
		return reconcile.Result{}
	case p.urgent:
		return after(time.Until(m.due), priorityChange)
	}
	return after(time.Until(m.due), priorityResync)
}

func (p *pass) slowIfChurning() {
	m := p.memory
	if m.churn == nil {
		m.churn = rate.NewLimiter(rate.Every(churnInterval), churnBurst)
	}
	delay := m.churn.Reserve().Delay()
	if delay == 0 {
		m.slowed = m.slowed && m.churn.Tokens() < churnBurst/2
		return
	}
	m.restrainedUntil = time.Now().Add(delay)
	p.measure.Slowed()
	if !m.slowed {
		m.slowed = true
		p.event(corev1.EventTypeWarning, "Slowed", "it keeps changing without being edited, so it is now worked on at most every "+churnInterval.String()+
			"; look for a template or hook that feeds on its own output, or another controller that sets the same fields")
	}
}
