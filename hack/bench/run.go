package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/go-jsonnet"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/jsonnet-controller/jsonnet-controller/internal/procstat"
)

const operator = "hack/bench/operator"

// run is one measurement of everything.
type run struct {
	settings
	figures
	*plane
	manager *manager
	// dir is a copy of the operator, whose template is edited.
	dir      string
	baseline time.Duration
}

func measure(ctx context.Context, s settings) (f figures, err error) {
	r := &run{settings: s}
	if r.dir, err = os.MkdirTemp("", "bench-"); err != nil {
		return nil, err
	}
	defer os.RemoveAll(r.dir)
	if err := os.CopyFS(r.dir, os.DirFS(operator)); err != nil {
		return nil, err
	}
	for _, steps := range [][]func(context.Context) error{{r.bareClient}, {r.coldStart, r.edits, r.restart, r.unrelatedObjects, r.editsDuringBacklogs}} {
		if r.plane, err = startPlane(ctx); err != nil {
			return nil, err
		}
		for _, step := range steps {
			if err == nil {
				err = step(ctx)
			}
		}
		r.stopManager()
		if err = errors.Join(err, r.stop()); err != nil {
			return nil, err
		}
	}
	return r.figures, nil
}

func (r *run) stopManager() (peak float64) {
	if r.manager != nil {
		peak, r.manager = r.manager.stop(), nil
	}
	return peak
}

// bareClient applies exactly what the template renders, rendered beforehand.
func (r *run) bareClient(ctx context.Context) error {
	var children []map[string]any
	vm := jsonnet.MakeVM()
	vm.ExtCode("spec", `{message: 'hello'}`)
	for i := range r.parents {
		var three []map[string]any
		vm.ExtVar("name", nameOf(i))
		text, err := vm.EvaluateFile(filepath.Join(operator, "manifest.jsonnet"))
		if err = errors.Join(err, json.Unmarshal([]byte(text), &three)); err != nil {
			return err
		}
		children = append(children, three...)
	}
	began := time.Now()
	if err := r.applyAll(ctx, children); err != nil {
		return err
	}
	err := r.await(ctx, func() bool { return r.created == 3*r.parents })
	r.baseline = time.Since(began)
	r.add("Bare client: seconds until all children exist", r.baseline.Seconds())
	return err
}

func (r *run) coldStart(ctx context.Context) error {
	var all []map[string]any
	for i := range r.parents {
		all = append(all, parent(i, "hello"))
	}
	if err := r.applyAll(ctx, all); err != nil {
		return err
	}
	reads, writes, err := r.requests(ctx)
	if err != nil {
		return err
	}
	server := procstat.Descendant("kube-apiserver")
	serverCPU, began := procstat.CPU(server), time.Now()
	if r.manager, err = r.startManager(); err != nil {
		return err
	}
	if err := r.await(ctx, func() bool { return r.created == 3*r.parents }); err != nil {
		return err
	}
	children := time.Since(began)
	if err := r.await(ctx, func() bool { return r.reported == r.parents }); err != nil {
		return err
	}
	statuses := time.Since(began)
	err = r.manager.awaitIdle(ctx, r.parents)
	own, n := procstat.CPU(r.manager.cmd.Process.Pid), float64(r.parents)
	serverCPU = procstat.CPU(server) - serverCPU
	readsAfter, writesAfter, countErr := r.requests(ctx)
	r.add("Manager: seconds until all children exist", children.Seconds())
	r.add("  over the bare client's", float64(children)/float64(r.baseline))
	r.add("  in ms for each parent", milliseconds(children)/n)
	r.add("Manager: seconds until all parents have a status", statuses.Seconds())
	r.add("Requests for each new parent", (readsAfter+writesAfter-reads-writes)/n)
	r.add("Manager's CPU in ms for each parent", milliseconds(own)/n)
	r.add("  over the API server's", float64(own)/float64(serverCPU))
	return errors.Join(err, countErr)
}

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

// timed returns the milliseconds from sending an object until parent i's ConfigMap has the wanted message.
func (r *run) timed(ctx context.Context, send map[string]any, i int, want string) (float64, error) {
	version, began := r.stores["ConfigMap"].Get(namespace, nameOf(i)).ResourceVersion, time.Now()
	err := r.apply(ctx, send)
	if err == nil {
		err = r.await(ctx, func() bool {
			return r.stores["ConfigMap"].Get(namespace, nameOf(i)).ResourceVersion != version && r.data(i, "message") == want
		})
	}
	return milliseconds(time.Since(began)), err
}

func (r *run) edits(ctx context.Context) error {
	rounds := min(101, r.parents)
	series := func(one func(i int) (float64, error)) (float64, error) {
		var times []float64
		for i := range rounds {
			took, err := one(i)
			if err != nil {
				return 0, err
			}
			times = append(times, took)
			// The status write of one edit is not to be counted against the next.
			time.Sleep(20 * time.Millisecond)
		}
		return median(times), r.manager.awaitIdle(ctx, r.parents)
	}
	direct, directErr := series(func(i int) (float64, error) {
		began := time.Now()
		err := r.apply(ctx, plain("v1", "ConfigMap", "direct", "data", fmt.Sprint(i)))
		return milliseconds(time.Since(began)), err
	})
	_, before, beforeErr := r.requests(ctx)
	edit, editErr := series(func(i int) (float64, error) { return r.timed(ctx, parent(i, "edited"), i, "edited") })
	_, after, afterErr := r.requests(ctx)
	drift, driftErr := series(func(i int) (float64, error) {
		return r.timed(ctx, plain("v1", "ConfigMap", nameOf(i), "data", "drift"), i, "edited")
	})
	r.add("Writes for each edit", (after-before)/float64(rounds)-1)
	r.add("One direct apply, in ms", direct)
	r.add("From sending an edit until the child is right, in ms", edit)
	r.add("  over a direct apply", edit/direct)
	r.add("From sending drift until the child is right, in ms", drift)
	r.add("  over a direct apply", drift/direct)
	r.add("Peak memory in MiB", r.stopManager())
	return errors.Join(directErr, beforeErr, editErr, afterErr, driftErr)
}

// restarted runs a manager until it is idle, and returns its peak of memory.
func (r *run) restarted(ctx context.Context) (peak float64, err error) {
	if r.manager, err = r.startManager(); err == nil {
		err = r.manager.awaitIdle(ctx, r.parents)
	}
	return r.stopManager(), err
}

func (r *run) restart(ctx context.Context) error {
	_, before, beforeErr := r.requests(ctx)
	began := time.Now()
	peak, err := r.restarted(ctx)
	r.add("Restart: seconds until every parent is checked", time.Since(began).Seconds())
	_, after, afterErr := r.requests(ctx)
	r.add("Restart: writes", after-before)
	r.add("Restart: peak memory in MiB", peak)
	return errors.Join(beforeErr, err, afterErr)
}

func (r *run) unrelatedObjects(ctx context.Context) error {
	if r.unrelated == 0 {
		return nil
	}
	without := r.figures[len(r.figures)-1].value
	var objects []map[string]any
	for i := range r.unrelated {
		content := plain("v1", []string{"ConfigMap", "Secret"}[i%2], fmt.Sprint("unrelated-", i), "data", strings.Repeat("QUJD", 256))
		content["metadata"].(map[string]any)["namespace"] = "kube-public"
		objects = append(objects, content)
	}
	if err := r.applyAll(ctx, objects); err != nil {
		return err
	}
	with, err := r.restarted(ctx)
	r.add(fmt.Sprintf("  added by %d unrelated Secrets and ConfigMaps", r.unrelated), with-without)
	return err
}

// editsDuringBacklogs edits the parents that are last in the queue.
func (r *run) editsDuringBacklogs(ctx context.Context) (err error) {
	if r.manager, err = r.startManager(); err != nil {
		return err
	}
	if err := wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) { return r.manager.seen() > 0, nil }); err != nil {
		return err
	}
	last := r.parents - 1
	took, err := r.timed(ctx, parent(last, "during a restart"), last, "during a restart")
	r.add("Edit during a restart, in ms", took)
	r.add("  percent of the backlog still waiting", 100-100*float64(r.manager.seen())/float64(r.parents))
	if err = errors.Join(err, r.manager.awaitIdle(ctx, r.parents)); err != nil {
		return err
	}

	path := filepath.Join(r.dir, "manifest.jsonnet")
	text, err := os.ReadFile(path)
	if err = errors.Join(err, os.WriteFile(path, bytes.Replace(text, []byte("'first'"), []byte("'second'"), 1), 0o644)); err != nil {
		return err
	}
	if err := r.await(ctx, func() bool { return r.data(0, "template") == "second" }); err != nil {
		return err
	}
	took, err = r.timed(ctx, parent(last, "during a reload"), last, "during a reload")
	waiting := r.manager.scrape().Sum("workqueue_depth")
	r.add("Edit during a template reload, in ms", took)
	r.add("  percent of the backlog still waiting", 100*waiting/float64(r.parents))
	return err
}
