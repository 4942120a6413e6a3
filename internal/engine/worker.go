package engine

import (
	"bufio"
	"encoding/gob"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"syscall"
)

// Diverting here, and not in main, lets any program that imports the renderer be its own worker.
func init() {
	if os.Getenv(workerVariable) == "" {
		return
	}
	// The main goroutine is pinned to its thread during init, which makes every wake-up dearer.
	go func() {
		serve()
		os.Exit(0)
	}()
	select {}
}

const noCeiling = 1 << 60

// serve handles requests until the manager closes the pipe.
func serve() {
	// Ctrl-C reaches the whole process group, and the manager must finish its passes first.
	signal.Ignore(os.Interrupt, syscall.SIGTERM)
	// If memory runs out all the same, Linux should pick a worker and not the manager.
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0)
	// One thread evaluates and one watches the budget.
	runtime.GOMAXPROCS(2)
	debug.SetGCPercent(200)

	in, out := gob.NewDecoder(bufio.NewReader(os.Stdin)), gob.NewEncoder(os.Stdout)
	ask := func(q Query) (a answer) {
		if out.Encode(reply{Query: &q}) != nil || in.Decode(&a) != nil {
			os.Exit(0)
		}
		return a
	}
	programs := map[string]*evaluator{}
	var usage meter
	for {
		var r request
		if in.Decode(&r) != nil {
			return
		}
		if r.Program != nil {
			// Parsing is outside the budget. A worker has one budget for life, so its ceiling is only set here.
			setCeiling(noCeiling)
			programs[r.Name] = newEvaluator(r.Program, ask)
			usage = newMeter()
			setCeiling(r.Budget.Memory + max(r.Budget.Memory/4, 32<<20))
		}
		stop := usage.enforce(r.Budget)
		var done reply
		done.Result, done.Error = programs[r.Name].evaluate(r)
		used := stop()
		done.Result.Heavy = used.Memory > lightBudget().Memory || used.CPU > lightBudget().CPU
		done.Bloated = used.Memory > lightBudget().Memory/2
		if out.Encode(done) != nil {
			return
		}
	}
}
