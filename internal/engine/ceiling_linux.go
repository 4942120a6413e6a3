//go:build linux && !race

package engine

import (
	"fmt"
	"os"
	"syscall"
)

// setCeiling has the kernel refuse to map more than this many further bytes. The meter only looks every few
// milliseconds, and on a busy machine a render can touch hundreds of megabytes in between.
func setCeiling(more int64) {
	var skipped, pages int64
	text, _ := os.ReadFile("/proc/self/statm")
	var limit syscall.Rlimit
	if _, err := fmt.Sscan(string(text), &skipped, &skipped, &skipped, &skipped, &skipped, &pages); err != nil || syscall.Getrlimit(syscall.RLIMIT_DATA, &limit) != nil {
		return
	}
	limit.Cur = min(uint64(pages*int64(os.Getpagesize())+more), limit.Max)
	_ = syscall.Setrlimit(syscall.RLIMIT_DATA, &limit) // The meter still holds without it.
}
