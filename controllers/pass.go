package controllers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/jsonnet-controller/jsonnet-controller/internal/cache"
	"github.com/jsonnet-controller/jsonnet-controller/internal/engine"
	"github.com/jsonnet-controller/jsonnet-controller/internal/inventory"
	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
	"github.com/jsonnet-controller/jsonnet-controller/internal/plan"
	"github.com/jsonnet-controller/jsonnet-controller/internal/project"
	"github.com/jsonnet-controller/jsonnet-controller/internal/status"
)

// pass is one look at one parent.
type pass struct {
	*reconciler
	key    types.NamespacedName
	memory *memory
	*edition
	policy  plan.Policy
	started time.Time
	secrets object.Redactor

	// parent follows our own writes.
	parent *object.Live
	// inventory is what record will write, and known what the pass began with.
	inventory, known inventory.Inventory
	// lost says that the parent had no inventory of its own.
	lost bool
	// vanished and overwritten are copied from the inbox.
	vanished    map[object.Ref]*object.Live
	overwritten []overwritten
	// shell says that the shell-script controller's marks are still to be kept.
	shell bool

	report status.Report
	// edited and prompted say why the pass runs: an edit of the parent or its templates, or any event.
	edited, prompted bool
	// isFirst says that this process has not seen the parent before.
	isFirst bool
	schedule

	// readMu guards what the applier's goroutines tell the pass, and the parent while they run.
	readMu       sync.Mutex
	readChildren map[object.Ref]bool
	// outdated says that the pass wrote to one of those, so that the next will render something else.
	outdated bool
	// readFailed says that a read failed in a way that may pass, and loading that a cache was not full yet.
	readFailed, loading bool
}

// schedule is what a pass tells pace.
type schedule struct {
	ran bool
	// unsettled asks for another pass at once, because this one changed its own inputs.
	unsettled bool
	nextAt    time.Time
	urgent    bool
	// churned says that the pass changed something that had been applied before.
	churned bool
}

// errStale ends a pass whose parent has changed under it. That is no failure: the change brings another pass.
var errStale = errors.New("the parent has changed")

// failure is an error that ends a pass, with the reason that the user sees.
type failure struct {
	reason status.Reason
	err    error
}

func (f *failure) Error() string { return f.err.Error() }
func (f *failure) Unwrap() error { return f.err }

func failed(reason status.Reason, err error) error {
	if _, classified := errors.AsType[*failure](err); err == nil || classified {
		return err
	}
	return &failure{reason, err}
}

func reasonOf(err error) status.Reason {
	if f, classified := errors.AsType[*failure](err); classified {
		return f.reason
	}
	return status.ApplyFailed
}

func (r *reconciler) newPass(key types.NamespacedName, parent *object.Live) *pass {
	p := &pass{reconciler: r, key: key, parent: parent, edition: r.edition.Load(), started: time.Now()}
	p.policy = p.current().Policy(parent)
	p.policy.Shard = r.shardLabel
	r.mu.Lock()
	defer r.mu.Unlock()
	m := r.memory(key)
	if p.memory = m; m.uid != parent.UID {
		m.habits, m.vanished = habits{uid: parent.UID, label: p.policy.Owner.Label, reason: m.reason}, nil
		r.owners[m.label], p.isFirst = key, true
	}
	if m.queuedAtStart {
		m.queuedAtStart, m.backlogged = false, true
		r.backlog--
	}
	return p
}

// current returns the watch with the templates of this pass.
func (p *pass) current() project.Watch {
	return project.Watch{Watch: p.watch.Watch, Templates: p.templates}
}

// run does the work and leaves a report to publish.
func (p *pass) run(ctx context.Context) {
	p.ran, p.memory.readsStatus, p.memory.unpublished = true, false, nil
	bounded, cancel := context.WithTimeoutCause(ctx, p.watch.Timeout, fmt.Errorf(`the pass took longer than the watch's "timeout" of %s`, p.watch.Timeout))
	defer cancel()
	err := p.work(bounded)
	if ctx.Err() != nil {
		return
	}
	if err != nil && bounded.Err() != nil {
		err = fmt.Errorf("%w: %w", context.Cause(bounded), err)
	}
	p.conclude(err)
	if p.report.Reason != "" {
		p.memory.unpublished, p.memory.syncedAt = new(p.report), cmp.Or(p.report.SyncedAt, p.memory.syncedAt)
	}
}

func (p *pass) work(ctx context.Context) error {
	suspended := p.parent.Annotations[object.Suspend] == "true"
	if suspended && !p.parent.Deleting() {
		p.lookups.Forget(p.key)
		p.say(status.Suspended, "nothing is applied or pruned until the annotation "+object.Suspend+" is removed")
		if len(p.overwritten) == 0 {
			return nil
		}
	}
	if err := p.load(); err != nil {
		return err
	}
	// Marks that were wiped come back before anything else can fail, and on a suspended parent too.
	if len(p.overwritten) > 0 && !p.lost && (!p.parent.Deleting() || p.holdsDeletion()) {
		if err := p.record(ctx); err != nil {
			return err
		}
	}
	p.forgetOverwritten()
	defer p.lookups.Settle(p.key)
	switch {
	case suspended && p.parent.Deleting():
		return p.abandon(ctx)
	case suspended:
		return nil
	case p.parent.Deleting():
		return p.finalize(ctx)
	}
	return p.converge(ctx)
}

// inconclusive reports whether err only means that the pass must be repeated.
func (p *pass) inconclusive(err error) bool {
	return err != nil && p.loading || errors.Is(err, errStale) || errors.Is(err, cache.ErrLoading) || errors.Is(err, engine.ErrBusy)
}

// conclude is the one place where an error becomes a reason, an Event and a time to try again.
func (p *pass) conclude(err error) {
	killed, _ := errors.AsType[*engine.Error](err)
	switch {
	case err == nil:
		return
	case errors.Is(err, errStale):
		p.report, p.urgent = status.Report{}, true
		p.again(p.memory.backOff(50*time.Millisecond, 10*time.Second))
		return
	case p.loading || errors.Is(err, cache.ErrLoading):
		p.report = status.Report{}
		p.again(500 * time.Millisecond)
		return
	case errors.Is(err, engine.ErrBusy):
		// A verdict that is still current says more than this does.
		p.report = status.Report{}
		if _, upToDate := status.Current(p.parent); p.writesStatus() && !upToDate {
			p.say(status.Progressing, engine.ErrBusy.Error())
		}
		p.again(time.Second)
		return
	case killed != nil && killed.Heavy:
		wait := p.memory.backOff(time.Minute, 30*time.Minute)
		p.memory.restrainedUntil = time.Now().Add(wait)
		p.again(wait)
	case reasonOf(err) == status.HookFailed:
		p.again(hookRetry)
	default:
		p.again(p.memory.backOff(250*time.Millisecond, 2*time.Minute))
	}
	p.say(reasonOf(err), err.Error())
}

// say sets the result of the pass.
func (p *pass) say(reason status.Reason, message string) {
	p.report.Reason, p.report.Message = reason, status.Cut(message)
}

// about names a child in an error, whose text may quote what was sent to the server.
func (p *pass) about(ref object.Ref, err error) error {
	return &childError{ref.String() + ": " + p.secrets.Redact(err.Error()), err}
}

type childError struct {
	text  string
	cause error
}

func (e *childError) Error() string { return e.text }
func (e *childError) Unwrap() error { return e.cause }
