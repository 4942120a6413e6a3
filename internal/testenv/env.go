// Package testenv gives a test package one real control plane and one build of the real binary, and each test
// a namespace of its own.
package testenv

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/jsonnet-controller/jsonnet-controller/internal/devcluster"
)

// Env is shared by the tests of one package.
type Env struct {
	*devcluster.Cluster
	// Client reads from the API server itself, as an administrator.
	Client client.WithWatch
	// Root is the top of the checkout.
	Root string

	binary, plainBinary func() (string, error)
	controllers         func() error
}

// Run is the body of a TestMain: it fills env, calls prepare if there is one, and runs the tests.
func Run(m *testing.M, env *Env, prepare func() error) {
	code, err := run(m, env, prepare)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

func run(m *testing.M, env *Env, prepare func() error) (code int, err error) {
	if env.Root, err = devcluster.Root(); err != nil {
		return 1, err
	}
	dir, err := os.MkdirTemp("", "testenv-")
	if err != nil {
		return 1, err
	}
	defer os.RemoveAll(dir)
	if env.Cluster, err = devcluster.Start(); err != nil {
		return 1, err
	}
	defer func() { err = errors.Join(err, env.Stop()) }()
	env.plainBinary = sync.OnceValues(func() (string, error) { return build(env.Root, dir) })
	if env.binary = env.plainBinary; Race() {
		env.binary = sync.OnceValues(func() (string, error) { return build(env.Root, filepath.Join(dir, "race"), "-race") })
	}
	env.controllers = sync.OnceValue(env.StartControllers)
	if env.Client, err = client.NewWithWatch(env.Config, client.Options{}); err != nil {
		return 1, err
	}
	if prepare != nil {
		if err := prepare(); err != nil {
			return 1, err
		}
	}
	return m.Run(), nil
}

func build(root, dir string, flags ...string) (string, error) {
	path := filepath.Join(dir, "jsonnet-controller")
	cmd := exec.Command("go", slices.Concat([]string{"build", "-ldflags=-w", "-o", path}, flags, []string{"."})...)
	cmd.Dir = root
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("go build: %w\n%s", err, out)
	}
	return path, nil
}

// Race reports whether the tests were built with the race detector.
func Race() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// PlainBinary is Binary without the race detector, which multiplies its use of memory.
func (e *Env) PlainBinary(t testing.TB) string {
	t.Helper()
	path, err := e.plainBinary()
	Must(t, err)
	return path
}

// Binary returns the path of the real binary, built with the race detector if the tests are.
func (e *Env) Binary(t testing.TB) string {
	t.Helper()
	path, err := e.binary()
	Must(t, err)
	return path
}

// NeedControllers starts the garbage collector and the namespace, TTL and volume protection controllers.
func (e *Env) NeedControllers(t testing.TB) {
	t.Helper()
	err := e.controllers()
	if errors.Is(err, devcluster.ErrNoControllers) {
		Skip(t, "needs the garbage collector: "+err.Error())
	}
	Must(t, err)
}

// Skip skips a test that this machine cannot run. In CI nothing skips, so there it fails.
func Skip(t testing.TB, why string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatal(why)
	}
	t.Skip(why)
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
