package engine

import (
	"os"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"syscall"
	"time"
)

// meter measures a worker against what it used once its programs were parsed.
type meter struct {
	baseline int64
	manager  int
}

func newMeter() meter { return meter{baseline: memoryInUse(), manager: os.Getppid()} }

// enforce ends the process if it goes over budget before stop is called.
func (m meter) enforce(limit budget) (stop func() budget) {
	const period = 5 * time.Millisecond
	// Garbage must not count against a template, so the collector works harder near the limit.
	debug.SetMemoryLimit(m.baseline + limit.Memory*8/10)
	var (
		mu      sync.Mutex
		peak    int64
		stopped bool
		timer   *time.Timer
	)
	started := cpuTime()
	mu.Lock()
	defer mu.Unlock()
	timer = time.AfterFunc(period, func() {
		mu.Lock()
		defer mu.Unlock()
		// A large allocation is counted when it is made, before its pages are touched.
		switch peak = max(peak, memoryInUse()-m.baseline); {
		case stopped:
		case peak > limit.Memory:
			os.Exit(exitMemory)
		case limit.CPU > 0 && cpuTime()-started > limit.CPU, os.Getppid() != m.manager:
			os.Exit(exitCPU)
		default:
			timer.Reset(period)
		}
	})
	return func() budget {
		mu.Lock()
		defer mu.Unlock()
		stopped = true
		timer.Stop()
		return budget{Memory: peak, CPU: cpuTime() - started}
	}
}

func memoryInUse() int64 {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	return int64(samples[0].Value.Uint64() - samples[1].Value.Uint64())
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
