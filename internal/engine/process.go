package engine

import (
	"bufio"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"time"
)

var (
	errTime   = errors.New("out of time")
	errMemory = errors.New("out of memory")
	errCPU    = errors.New("out of CPU time")
)

// process is the manager's end of one worker.
type process struct {
	cmd *exec.Cmd
	in  *gob.Encoder
	out *gob.Decoder
	// loaded has the digest of each program that the worker has parsed.
	loaded map[string]string
	dead   bool
}

func startProcess() (*process, error) {
	path, err := os.Executable()
	if runtime.GOOS == "linux" {
		// This is still the running program after an upgrade has replaced its file.
		path, err = "/proc/self/exe", nil
	}
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(path)
	cmd.Args = []string{"jsonnet-controller-render-worker"}
	cmd.Env = []string{workerVariable + "=1"}
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		return nil, fmt.Errorf("starting a render worker: %w", err)
	}
	return &process{cmd: cmd, in: gob.NewEncoder(in), out: gob.NewDecoder(bufio.NewReader(out)), loaded: map[string]string{}}, nil
}

func (p *process) kill() { _ = p.cmd.Process.Kill() }

func (p *process) stop() {
	if !p.dead {
		p.dead = true
		p.kill()
		_ = p.cmd.Wait()
	}
}

// run evaluates one job. Time spent on its look-ups does not count toward the timeout.
func (p *process) run(ctx context.Context, job Job, limit budget, timeout time.Duration) (Result, error) {
	disarm := context.AfterFunc(ctx, p.kill)
	defer func() {
		if !disarm() {
			p.stop()
		}
	}()
	r := request{Name: job.Program.Name, File: job.File, Parent: job.Parent, Value: job.Value, Budget: limit}
	if p.loaded[r.Name] != job.Program.Digest {
		r.Program, p.loaded[r.Name] = job.Program, job.Program.Digest
	}
	for message := any(r); ; {
		started := time.Now()
		got, err := p.exchange(message, timeout)
		timeout -= time.Since(started)
		switch {
		case ctx.Err() != nil:
			return Result{}, ctx.Err()
		case err != nil:
			return Result{}, err
		case got.Query != nil:
			message = lookUp(ctx, job.Lookups, *got.Query)
			continue
		case got.Bloated:
			p.stop()
		}
		if got.Error != nil {
			return Result{}, got.Error
		}
		return got.Result, nil
	}
}

func (p *process) exchange(message any, timeout time.Duration) (got reply, err error) {
	timer := time.AfterFunc(timeout, p.kill)
	if err = p.in.Encode(message); err == nil {
		err = p.out.Decode(&got)
	}
	if inTime := timer.Stop(); !inTime {
		p.stop()
		return got, errTime
	}
	if err == nil {
		return got, nil
	}
	p.stop()
	switch p.cmd.ProcessState.ExitCode() {
	case exitMemory, exitFatal:
		return got, errMemory
	case exitCPU:
		return got, errCPU
	}
	return got, &crash{p.cmd.ProcessState.String()}
}

// crash is a worker that ended for no reason of ours.
type crash struct{ state string }

func (c *crash) Error() string { return c.state }

func lookUp(ctx context.Context, lookups Lookups, q Query) answer {
	if lookups == nil {
		return answer{Error: fmt.Sprintf("%s() cannot be used here: there is no parent to look things up for", q.Verb)}
	}
	objects, err := lookups.Lookup(ctx, q)
	if err != nil {
		return answer{Error: fmt.Sprintf("%s(%q): %v", q.Verb, q.Resource, err)}
	}
	return answer{Objects: objects}
}
