// Command bench measures bin/jsonnet-controller against a bare client, each on a fresh control plane, and prints
// the median of several runs. docs/performance.md explains the figures.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/jsonnet-controller/jsonnet-controller/internal/procstat"
)

type settings struct {
	parents, runs, unrelated int
	profile                  string
}

// figures are one run's results, in the order that they were measured.
type figures []figure

type figure struct {
	name  string
	value float64
}

func (f *figures) add(name string, value float64) {
	log.Printf("%s: %.2f", name, value)
	*f = append(*f, figure{name, value})
}

func main() {
	var s settings
	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	flags.IntVar(&s.parents, "parents", 1000, "parents that exist before the manager starts")
	flags.IntVar(&s.runs, "runs", 3, "runs to take the median of")
	flags.IntVar(&s.unrelated, "unrelated", 20000, "unrelated Secrets and ConfigMaps to add; 0 skips that")
	flags.StringVar(&s.profile, "pprof", "0", "a 127.0.0.1 address for the manager to serve profiles at")
	_ = flags.Parse(os.Args[1:])
	if !procstat.Available() {
		log.Fatal("the benchmark reads /proc, and so needs Linux")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	var runs []figures
	for i := range s.runs {
		log.Printf("run %d of %d", i+1, s.runs)
		run, err := measure(ctx, s)
		if err != nil {
			log.Fatal(err)
		}
		runs = append(runs, run)
	}
	fmt.Printf("\n%d parents, median (least to most) of %d runs, on %d cores of %s\n\n", s.parents, s.runs, runtime.NumCPU(), processor())
	for i, f := range runs[0] {
		var values []float64
		for _, run := range runs {
			values = append(values, run[i].value)
		}
		fmt.Printf("%-62s %9.2f  (%.2f to %.2f)\n", f.name, median(values), slices.Min(values), slices.Max(values))
	}
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

func processor() string {
	data, _ := os.ReadFile("/proc/cpuinfo")
	for line := range strings.Lines(string(data)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == "model name" {
			return strings.TrimSpace(value)
		}
	}
	return runtime.GOARCH
}
