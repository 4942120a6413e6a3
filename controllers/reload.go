package controllers

import (
	"context"
	"time"

	"github.com/jsonnet-controller/jsonnet-controller/internal/project"
)

// pollInterval is also how long files must stay unchanged before they are believed.
const pollInterval = 200 * time.Millisecond

// reloader follows the files on disk. It runs on a standby too, which so has a last good version to fall back on.
type reloader struct{ *supervisor }

func (reloader) NeedLeaderElection() bool { return false }

func (r reloader) Start(ctx context.Context) error {
	tick := time.NewTicker(pollInterval)
	defer tick.Stop()
	// read is the latest reading of the files, which is acted on once it has held still for a tick.
	read, fresh := r.project.Load(), false
	var problem error
	reported := ""
	for ticks := 0; ; ticks++ {
		select {
		case <-ctx.Done():
			return nil
		case <-tick.C:
		}
		// What mends a problem, such as a missing directory, need not be among the files that were read.
		if read.Changed() || !fresh && problem != nil && ticks%10 == 0 {
			read, problem = r.project.Load().Reload()
			fresh = true
			continue
		}
		if !fresh {
			continue
		}
		fresh = false
		if err := r.check(ctx, read); err != nil {
			problem = err
		} else if r.publish(read) || reported != "" && problem == nil {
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

// publish reports whether anything is different.
func (r reloader) publish(next *project.Project) bool {
	if r.project.Swap(next).Same(next) {
		return false
	}
	select {
	case r.reloaded <- struct{}{}:
	default:
	}
	return true
}
