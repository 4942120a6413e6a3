// Package procstat measures a process together with its descendants, from Linux's /proc. The benchmark and the
// tests use it; the product does not.
package procstat

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// Available reports whether this system can be measured.
func Available() bool {
	_, err := os.Stat("/proc/self/smaps_rollup")
	return err == nil
}

// stat returns a process's name, and the fields that follow it.
func stat(pid int) (name string, fields []string) {
	data, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	open, closing := strings.Index(string(data), "("), strings.LastIndex(string(data), ")")
	if open < 0 || closing < 0 {
		return "", nil
	}
	return string(data[open+1 : closing]), strings.Fields(string(data[closing+1:]))
}

// family returns a process and its living descendants.
func family(pid int) []int {
	pids := []int{pid}
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
	for _, list := range lists {
		data, _ := os.ReadFile(list)
		for _, word := range strings.Fields(string(data)) {
			child, _ := strconv.Atoi(word)
			pids = append(pids, family(child)...)
		}
	}
	return pids
}

// Descendant returns the ID of this process's descendant with a given name, or 0.
func Descendant(name string) int {
	for _, pid := range family(os.Getpid()) {
		if found, _ := stat(pid); found == name {
			return pid
		}
	}
	return 0
}

// CPU includes the descendants that have exited.
func CPU(pid int) (total time.Duration) {
	const tick, utime, cstime = 10 * time.Millisecond, 11, 14
	for _, member := range family(pid) {
		_, fields := stat(member)
		for i := utime; i <= cstime && i < len(fields); i++ {
			ticks, _ := strconv.Atoi(fields[i])
			total += time.Duration(ticks) * tick
		}
	}
	return total
}

// Memory returns the proportional set size in MiB, which counts a shared page once.
func Memory(pid int) (mib float64) {
	for _, member := range family(pid) {
		data, _ := os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", member))
		if _, rest, found := strings.Cut(string(data), "\nPss:"); found {
			kib, _ := strconv.Atoi(strings.Fields(rest)[0])
			mib += float64(kib) / 1024
		}
	}
	return mib
}

// PeakMemory samples Memory until the returned function is called, which gives the highest.
func PeakMemory(pid int, every time.Duration) (stop func() float64) {
	done, result := make(chan struct{}), make(chan float64)
	go func() {
		for peak := 0.0; ; {
			select {
			case <-done:
				result <- max(peak, Memory(pid))
				return
			case <-time.After(every):
				peak = max(peak, Memory(pid))
			}
		}
	}()
	return func() float64 {
		close(done)
		return <-result
	}
}
