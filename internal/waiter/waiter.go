// Package waiter blocks until a condition holds in a cluster.
//
// It lists what the condition reads and then follows it by watch, judging after every event so that a state which
// lasts only a moment is seen. What it cannot watch, it lists again at each interval.
package waiter

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/jsonnet-controller/jsonnet-controller/internal/condition"
)

const (
	// reconnectDelay keeps a server that ends every watch at once from being asked in a tight loop.
	reconnectDelay = time.Second
	// settling is how long after an outage any error is put down to it: an API server that has just started
	// answers 401 or 403 until it has read its tokens and roles.
	settling = 30 * time.Second
)

// Waiter holds the settings of a wait.
type Waiter struct {
	// Namespace is used if the condition names none.
	Namespace string
	// Interval separates polls, retries and calls of OnTick. It must be positive.
	Interval time.Duration
	// Retries is how many intervals a missing Job or an API error may last.
	Retries int
	// FailFast ends the wait on a failure, which might otherwise still be repaired.
	FailFast bool

	// OnTick is called at the start and after each interval, while the wait goes on.
	OnTick func()
	// OnChange is called with each new verdict.
	OnChange func(condition.Verdict)
	// OnError is called with each new error that the wait outlasts.
	OnError func(error)
	// OnTrace is told about requests and events.
	OnTrace func(string)
}

// Wait returns nil once c holds. When ctx ends first, the error wraps its cause and says what was in the way.
func (w Waiter) Wait(ctx context.Context, config *rest.Config, c condition.Condition) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	view, err := newView(config, w.OnTrace)
	if err != nil {
		return err
	}
	ticker := time.NewTicker(w.Interval)
	defer ticker.Stop()
	state := progress{Waiter: w, needsJob: c.Resource() == condition.Jobs}
	for tick := true; ; {
		verdict, err := view.judge(ctx, c, w.Namespace)
		if ctx.Err() != nil && !verdict.Done {
			return state.interrupted(ctx)
		}
		if err := state.record(verdict, err, tick); err != nil || verdict.Done {
			return err
		}
		if tick && w.OnTick != nil {
			w.OnTick()
		}
		select {
		case <-ctx.Done():
			return state.interrupted(ctx)
		case <-ticker.C:
			tick = true
			view.expire()
		case event := <-view.events:
			tick = false
			view.apply(event)
		}
	}
}

// progress decides what ends a wait, and reports changes.
type progress struct {
	Waiter
	needsJob bool

	last      condition.Verdict
	lastError string
	connected bool
	outage    time.Time
	retried   int
}

// record takes one judgement, and returns an error if the wait should end badly. Only a tick uses up a retry.
func (p *progress) record(verdict condition.Verdict, err error, tick bool) error {
	if err == nil {
		p.connected, p.lastError = true, ""
		if verdict != p.last && p.OnChange != nil {
			p.OnChange(verdict)
		}
		p.last = verdict
		switch {
		case verdict.Failed && p.FailFast:
			return errors.New(verdict.Message)
		case verdict.Missing && p.needsJob:
			return p.retry(&MissingError{verdict.Message}, tick)
		}
		p.retried = 0
		return nil
	}
	if p.connected && isOutage(err) {
		p.outage = time.Now()
	}
	if time.Since(p.outage) > settling {
		if apierrors.IsBadRequest(err) || p.retry(err, tick) != nil {
			return err
		}
	}
	if err.Error() != p.lastError && p.OnError != nil {
		p.OnError(err)
	}
	p.lastError = err.Error()
	return nil
}

func (p *progress) retry(err error, tick bool) error {
	if !tick {
		return nil
	}
	if p.retried++; p.retried > p.Retries {
		return err
	}
	return nil
}

func (p *progress) interrupted(ctx context.Context) error {
	switch {
	case p.lastError != "":
		return fmt.Errorf("%w: %s", context.Cause(ctx), p.lastError)
	case p.connected:
		return fmt.Errorf("%w: %s", context.Cause(ctx), p.last.Message)
	}
	return fmt.Errorf("%w: the API server has not answered", context.Cause(ctx))
}

// MissingError is a Job that did not appear within the retries.
type MissingError struct{ message string }

func (e *MissingError) Error() string { return e.message }

// isOutage is true unless the server gave an answer that asking again will not change.
func isOutage(err error) bool {
	var status apierrors.APIStatus
	return !errors.As(err, &status) || status.Status().Code >= 500 || apierrors.IsTooManyRequests(err)
}
