package parents

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jsonnet-controller/jsonnet-controller/internal/inventory"
	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
	"github.com/jsonnet-controller/jsonnet-controller/internal/status"
)

const (
	syncPoll = 200 * time.Millisecond
	// markPatience lets a manager get to a parent that was created a moment ago.
	markPatience = 3 * time.Second
)

// Sync has everything applied again and waits for the result, which it describes. A stalled parent is an error.
// Waiting is told of each new thing that is in the way.
func (p Parent) Sync(ctx context.Context, waiting func(string)) (string, error) {
	live, err := p.Get(ctx)
	if err == nil {
		err = p.checkActive(live)
	}
	if err != nil {
		return "", err
	}
	started := time.Now()
	value := started.UTC().Format(time.RFC3339Nano)
	live, err = p.annotate(ctx, object.SyncAt, value)
	last := syncState{message: "no manager has answered; check that one is running, and read the parent's Events"}
	for err == nil {
		if err := p.checkActive(live); err != nil {
			return "", err
		}
		// A later request that replaced this one answers it too.
		state := syncStateOf(live, live.Annotations[object.SyncAt])
		switch {
		case state.unmarked && time.Since(started) > markPatience:
			return "", fmt.Errorf("%s has no marks or status from this controller, so there is no result to wait for: its first render failed (see its Events), it has no children, no watch selects it, or no manager is running", p.Ref)
		case state.reason.Stalled():
			return "", fmt.Errorf("%s: %s: %s", p.Ref, state.reason, state.message)
		case state.done:
			return state.message, nil
		case state.silent != "":
			last.message = fmt.Sprintf("the watch %s has not answered; if it was removed, run `jsonnet-controller release --name %[1]s` on this parent", state.silent)
		case state.message != "" && state.message != last.message:
			last = state
			waiting(state.message)
		}
		select {
		case <-ctx.Done():
		case <-time.After(syncPoll):
		}
		live, err = p.Get(ctx)
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = fmt.Errorf("gave up waiting for %s: %s", p.Ref, last.message)
	}
	return "", err
}

func (p Parent) checkActive(live *object.Live) error {
	switch {
	case live.Deleting():
		return fmt.Errorf("%s is being deleted, so nothing is applied; `jsonnet-controller tree` shows what is left", p.Ref)
	case Suspended(live):
		return fmt.Errorf("%s is suspended; run `jsonnet-controller resume` on it first", p.Ref)
	}
	return nil
}

type syncState struct {
	unmarked, done bool
	reason         status.Reason
	message        string
	// silent is a watch that has not answered, although another has.
	silent string
}

// syncStateOf looks for each watch's answer: in the status if the watch writes that, and else in its inventory.
func syncStateOf(live *object.Live, value string) syncState {
	writers, marks := object.StatusWriters(live), Marks(live)
	if len(writers)+len(marks) == 0 {
		return syncState{unmarked: true}
	}
	current, upToDate := status.Current(live)
	inStatus := len(writers) > 0 && current.SyncedAt == value && upToDate
	if inStatus && current.Reason != status.Applied && current.Reason != status.Suspended {
		return syncState{reason: current.Reason, message: current.Message}
	}
	silent, answered := "", inStatus
	for _, name := range slices.Concat(marks, writers) {
		switch listed, _ := inventory.Of(name, live); {
		case listed.SyncedAt == object.Hash(value) && listed.SyncFailure != "":
			return syncState{reason: status.Reason(listed.SyncFailure), message: "the watch " + name + " writes no status, so see the parent's Events for the cause"}
		case listed.SyncedAt == object.Hash(value):
			answered = true
		case !slices.Contains(writers, name) || !inStatus || current.Reason != status.Applied:
			silent = name
		}
	}
	if silent != "" && answered {
		return syncState{silent: silent}
	} else if silent != "" {
		return syncState{}
	}
	if inStatus {
		return syncState{done: true, message: current.Message}
	}
	return syncState{done: true, message: "nothing failed; its watch writes no status, so see `jsonnet-controller tree` for readiness"}
}
