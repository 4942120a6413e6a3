package engine

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"sync"
	"time"
)

// The default limits of one render.
const (
	DefaultTimeout = 10 * time.Second
	DefaultMemory  = 512 << 20
)

// ErrBusy is returned to an impatient heavy job while another one runs.
var ErrBusy = errors.New("the render is large and waits its turn behind other large ones")

// Pool runs jobs in two lanes. Every job first gets a small budget on a long-lived worker. One that outgrows it
// starts again with the full limits in a worker of its own, and only one of those runs at a time. So runaway
// templates can take neither the light workers nor more than one render's worth of memory.
type Pool struct {
	timeout time.Duration
	memory  int64

	idle chan *process
	// light has a token for each light worker that exists, and heavy one while the heavy lane is in use.
	light, heavy chan struct{}

	mu     sync.Mutex
	closed bool
}

// NewPool starts workers only when they are needed. Zero limits mean the defaults.
func NewPool(timeout time.Duration, memory int64) *Pool {
	size := min(max(runtime.GOMAXPROCS(0), 2), 4)
	return &Pool{
		timeout: cmp.Or(timeout, DefaultTimeout), memory: cmp.Or(memory, DefaultMemory),
		idle: make(chan *process, 1), light: make(chan struct{}, size), heavy: make(chan struct{}, 1),
	}
}

// Close ends the idle worker. Busy ones end when their job does.
func (p *Pool) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	select {
	case worker := <-p.idle:
		p.retire(worker)
	default:
	}
}

// Run evaluates a job. A fault of the template is an *Error.
func (p *Pool) Run(ctx context.Context, job Job) (result Result, err error) {
	if !job.Heavy {
		result, err = p.runLight(ctx, job)
	}
	_, crashed := errors.AsType[*crash](err)
	if job.Heavy || crashed || errors.Is(err, errCPU) || errors.Is(err, errMemory) {
		result, err = p.runHeavy(ctx, job)
	}
	var killed *Error
	switch _, crashed = errors.AsType[*crash](err); {
	case errors.Is(err, errTime):
		killed = failure(job.File, "the render was killed after %s; look for endless recursion, or raise --render-timeout", p.timeout)
	case errors.Is(err, errMemory):
		killed = failure(job.File, "the render was killed for using more than %d MiB; build less, or raise --render-memory", p.memory>>20)
	case crashed:
		killed = failure(job.File, "the render worker died (%v), most likely for lack of memory; build less, or give the manager more", err)
	default:
		return result, err
	}
	killed.Heavy = true
	return Result{}, killed
}

func (p *Pool) runLight(ctx context.Context, job Job) (Result, error) {
	worker, err := p.acquire(ctx)
	if err != nil {
		return Result{}, err
	}
	defer p.release(worker)
	limit := lightBudget()
	limit.Memory = min(limit.Memory, p.memory)
	return worker.run(ctx, job, limit, p.timeout)
}

func (p *Pool) runHeavy(ctx context.Context, job Job) (Result, error) {
	select {
	case p.heavy <- struct{}{}:
	default:
		if job.Impatient {
			return Result{}, ErrBusy
		}
		select {
		case p.heavy <- struct{}{}:
		case <-ctx.Done():
			return Result{}, ctx.Err()
		}
	}
	defer func() { <-p.heavy }()
	worker, err := startProcess()
	if err != nil {
		return Result{}, err
	}
	defer worker.stop()
	return worker.run(ctx, job, budget{Memory: p.memory}, p.timeout)
}

// acquire prefers a short wait to another process: a render takes about a millisecond, and a worker megabytes.
func (p *Pool) acquire(ctx context.Context) (*process, error) {
	p.mu.Lock()
	first := len(p.light) == 0 && offer(p.light, struct{}{})
	p.mu.Unlock()
	if first {
		return p.start()
	}
	var grow chan<- struct{}
	patience := time.NewTimer(150 * time.Millisecond)
	defer patience.Stop()
	for {
		select {
		case worker := <-p.idle:
			return worker, nil
		case grow <- struct{}{}:
			return p.start()
		case <-patience.C:
			grow = p.light
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (p *Pool) start() (*process, error) {
	worker, err := startProcess()
	if err != nil {
		<-p.light
	}
	return worker, err
}

// release keeps at most one worker idle.
func (p *Pool) release(worker *process) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if worker.dead || p.closed || !offer(p.idle, worker) {
		p.retire(worker)
	}
}

func (p *Pool) retire(worker *process) {
	worker.stop()
	<-p.light
}

func offer[T any](channel chan<- T, value T) bool {
	select {
	case channel <- value:
		return true
	default:
		return false
	}
}
