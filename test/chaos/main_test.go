// Package chaos_test breaks the manager and its API server in many ways, and then checks that nothing was lost,
// leaked or repeated. `make test` runs the short form and `make chaos` the full one.
package chaos_test

import (
	"flag"
	"testing"

	"github.com/jsonnet-controller/jsonnet-controller/internal/testenv"
)

var (
	env  testenv.Env
	full = flag.Bool("full", false, "run the full form")
	seed = flag.Uint64("seed", 1, "seed of the random edits and faults")
)

// There is no garbage collector here to hide a leak.
func TestMain(m *testing.M) { testenv.Run(m, &env, env.InstallWidgets) }

func size[T any](short, long T) T {
	if *full {
		return long
	}
	return short
}
