// Package authoring_test runs the commands of the author's loop as a user does: the real binary and kubectl, on
// files of its own and a real API server.
package authoring_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/jsonnet-controller/jsonnet-controller/internal/testenv"
)

var env testenv.Env

func TestMain(m *testing.M) { testenv.Run(m, &env, nil) }

// The scripts in testdata/offline have no kubeconfig.
func TestOffline(t *testing.T) { runScripts(t, "offline", func(*testscript.Env) error { return nil }) }

// Each script in testdata/cluster has a namespace, $NS, which is also its kubeconfig's.
func TestCluster(t *testing.T) {
	runScripts(t, "cluster", func(e *testscript.Env) error {
		config, err := clientcmd.LoadFromFile(env.Kubeconfig)
		if err != nil {
			return err
		}
		namespace, path := env.Namespace(t), filepath.Join(e.WorkDir, ".kubeconfig")
		config.Contexts[config.CurrentContext].Namespace = namespace
		e.Setenv("NS", namespace)
		e.Setenv("KUBECONFIG", path)
		e.Setenv("KUBECACHEDIR", filepath.Join(e.WorkDir, ".kubecache"))
		return clientcmd.WriteToFile(*config, path)
	})
}

func runScripts(t *testing.T, dir string, setup func(*testscript.Env) error) {
	tools := filepath.Dir(env.Binary(t)) + string(filepath.ListSeparator) + env.Bin + string(filepath.ListSeparator)
	testscript.Run(t, testscript.Params{
		Dir: filepath.Join("testdata", dir),
		Setup: func(e *testscript.Env) error {
			e.Setenv("PATH", tools+e.Getenv("PATH"))
			e.Setenv("GORACE", "atexit_sleep_ms=0")
			return setup(e)
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits, "eventually": eventually, "replace": replace},
	})
}

// exits CODE ARG... runs jsonnet-controller and checks its exit code.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	code, err := 0, ts.Exec("jsonnet-controller", args[1:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		code, err = exit.ExitCode(), nil
	}
	if ts.Check(err); strconv.Itoa(code) != args[0] {
		ts.Fatalf("exit code %d, want %s", code, args[0])
	}
}

// eventually PROGRAM ARG... repeats a command until it succeeds.
func eventually(ts *testscript.TestScript, _ bool, args []string) {
	testenv.Eventually(scriptTB{ts: ts}, func() error { return ts.Exec(args[0], args[1:]...) })
}

// scriptTB sends the failure of a wait to the script that was waiting.
type scriptTB struct {
	testing.TB
	ts *testscript.TestScript
}

func (scriptTB) Helper()                             {}
func (s scriptTB) Fatalf(format string, args ...any) { s.ts.Fatalf(format, args...) }

// replace FILE OLD NEW edits a file.
func replace(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(edit(ts.MkAbs(args[0]), args[1], args[2]))
}

func edit(path, old, replacement string) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if !strings.Contains(string(text), old) {
		return fmt.Errorf("%s does not have %q", path, old)
	}
	return os.WriteFile(path, []byte(strings.ReplaceAll(string(text), old, replacement)), 0o644)
}

func TestExamplesPassTheirFixtures(t *testing.T) {
	manifests, err := filepath.Glob(filepath.Join(env.Root, "examples", "*", "manifest.jsonnet"))
	if err != nil || len(manifests) == 0 {
		t.Fatal("found no examples", err)
	}
	for _, manifest := range manifests {
		dir := filepath.Dir(manifest)
		t.Run(filepath.Base(dir), func(t *testing.T) {
			watches := filepath.Join(dir, "watches.json")
			if _, err := os.Stat(watches); err != nil {
				watches = filepath.Join(env.Root, "watches.json")
			}
			p := testenv.Start(t, env.Command(t, "jsonnet-controller", "test", "--watches", watches))
			if p.Wait() != 0 || !strings.Contains(p.Stdout(), filepath.Join(dir, "tests")) || p.Stderr() != "" {
				t.Error("its fixtures fail, warn or are missing")
			}
		})
	}
}
