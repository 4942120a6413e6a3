package controllers

import (
	"context"
	"errors"
	"time"

	"github.com/jsonnet-controller/jsonnet-controller/internal/engine"
	"github.com/jsonnet-controller/jsonnet-controller/internal/project"
)

// pollInterval is also how long files must stay unchanged before they are believed.
const pollInterval = 200 * time.Millisecond

// reloader follows the files on disk. It runs on a standby too, which so has a last good version to fall back on.
type reloader struct{ *supervisor }

func (reloader) NeedLeaderElection() bool { return false }

func (r reloader) Start(ctx context.Context) error {
	defer r.pool.Close()
	tick := time.NewTicker(pollInterval)
	defer tick.Stop()
	// read is the latest reading of the files, which is acted on once it has held still for a tick.
	read, fresh := r.project.Load().Project, false
	var problem error
	reported := ""
	for ticks := 0; ; ticks++ {
		select {
		case <-ctx.Done():
			return nil
		case <-tick.C:
		}
		// What mends a problem, such as a missing directory, need not be among the files that were read.
		if read.Changed() || !fresh && worthRetrying(problem) && ticks%10 == 0 {
			read, problem = r.project.Load().Reload()
			fresh = true
			continue
		}
		if !fresh {
			continue
		}
		fresh = false
		if next, err := r.accept(ctx, read); ctx.Err() != nil {
			return nil
		} else if err != nil {
			problem = errors.Join(problem, err)
		} else if r.publish(next) || reported != "" && problem == nil {
			r.log.Info("Reloaded the watches and templates")
			if problem == nil {
				r.metrics.Reloaded(true)
			}
		}
		if problem == nil {
			reported = ""
		} else if problem.Error() != reported {
			reported = problem.Error()
			r.log.Error(problem, "An edit cannot be used; the last good version keeps running")
			r.metrics.Reloaded(false)
		}
	}
}

// worthRetrying is false for a CRD file whose render was killed, which would only be killed again.
func worthRetrying(problem error) bool {
	killed, _ := errors.AsType[*engine.Error](problem)
	return problem != nil && (killed == nil || !killed.Heavy)
}

// accept refuses an edit that breaks a CRD file, since the templates that were saved with it may count on it.
func (r reloader) accept(ctx context.Context, read *project.Project) (*snapshot, error) {
	next, err := r.examine(ctx, read)
	if err != nil {
		return nil, err
	}
	for _, f := range next.crds {
		if !f.Same(r.project.Load().crds.Of(f.Directory)) {
			err = errors.Join(err, f.Err, r.tryCRDs(ctx, f))
		}
	}
	return next, err
}

// publish reports whether anything is different.
func (r reloader) publish(next *snapshot) bool {
	if r.project.Swap(next).Same(next.Project) {
		return false
	}
	select {
	case r.reloaded <- struct{}{}:
	default:
	}
	return true
}
