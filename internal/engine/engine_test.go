package engine_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jsonnet-controller/jsonnet-controller/internal/engine"
	"github.com/jsonnet-controller/jsonnet-controller/internal/source"
	"github.com/jsonnet-controller/jsonnet-controller/internal/testenv"
)

type files = map[string]string

const parent = `{"metadata": {"name": "p", "namespace": "n"}, "spec": {"code": "' + error 'ran' + \" \\ \n", "big": {"id": 9007199254740993}, "edge": -9007199254740992, "half": 0.5}}`

type lookups struct{}

func (lookups) Lookup(_ context.Context, q engine.Query) ([][]byte, error) {
	return [][]byte{fmt.Appendf(nil, `{"asked": "%v", "ids": [1, 9007199254740993]}`, q)}, nil
}

// job lays the files out below a root, with t as the template directory.
func job(t *testing.T, f files) engine.Job {
	t.Helper()
	top := t.TempDir()
	root := filepath.Join(top, "root")
	testenv.WriteFiles(t, root, f)
	testenv.WriteFiles(t, top, files{"outside.libsonnet": "1"})
	testenv.Must(t, os.Symlink("../../outside.libsonnet", filepath.Join(root, "t", "link.libsonnet")))
	d, err := source.Layout{Root: root}.Load(&source.Disk{}, filepath.Join(root, "t"))
	testenv.Must(t, err)
	return engine.Job{Program: d.Program, File: d.Manifest, Parent: []byte(parent), Lookups: lookups{}}
}

func manifest(text string) files { return files{"t/manifest.jsonnet": text} }

func newPool(t *testing.T, timeout time.Duration, memory int64) *engine.Pool {
	pool := engine.NewPool(timeout, memory)
	t.Cleanup(pool.Close)
	return pool
}

func TestValues(t *testing.T) {
	pool := newPool(t, time.Minute, 0)
	const c = "local c = import 'controller.libsonnet'; "
	for want, f := range map[string]files{
		`["p","n",0.5,-9007199254740992]`:                 manifest(`[std.extVar('name'), std.extVar('namespace'), std.extVar('spec').half, std.extVar('object').spec.edge]`),
		`"'+error'ran'+\"\\\n"`:                           manifest(`std.extVar('spec').code`),
		`[0.5,[1]]`:                                       manifest(`[std.parseJson(std.extVar('spec')).half, std.parseJson('[1]')]`),
		`t/manifest.jsonnet:1: spec.big.id is an integer`: manifest(`std.extVar('spec').big.id`),
		`["{listpodsa=b*}",1]`:                            manifest(c + `local found = c.list('pods', {a: 'b'}, '*')[0]; [found.asked, found.ids[0]]`),
		`ids[1] is an integer above 2^53`:                 manifest(c + `c.get('pods', 'a').ids[1]`),
		`the name must be a string, not null`:             manifest(c + `c.get('pods', null)`),
		`["beside","directory","lib","vendor","own"]`: {
			"t/manifest.jsonnet": `import 'sub/all.libsonnet'`, "t/sub/all.libsonnet": `[import 'a', import 'b', import 'c', import 'd', import 'kube.libsonnet']`,
			"t/sub/a": "'beside'", "t/a": "0", "t/b": "'directory'", "lib/b": "0", "lib/c": "'lib'", "vendor/c": "0", "vendor/d": "'vendor'", "vendor/kube.libsonnet": "'own'"},
		`{"bytes":[13,10],"text":"é\n"}`: {
			"t/manifest.jsonnet": `{assert import 'ok', text: importstr 'text', bytes: importbin 'bytes'}`, "t/ok": "true", "t/text": "\ufeffé\r\n", "t/bytes": "\r\n"},
		`"../../outside.libsonnet": it is outside`: manifest(`import '../../outside.libsonnet'`),
		`"link.libsonnet": it is outside`:          manifest(`import 'link.libsonnet'`),
		`"dead"`:                                   manifest(`if true then 'dead' else import 'missing'`),
		"lib/a:2: ":                                {"t/manifest.jsonnet": "import 'a'", "lib/a": "{\n,}"},
		"lib/a:2: boom":                            {"t/manifest.jsonnet": "(import 'a').f()", "lib/a": "{\nf():: std.map(function(x) error 'boom', [1])}"},
	} {
		j := job(t, f)
		j.Value = true
		result, err := pool.Run(t.Context(), j)
		if got := strings.Join(strings.Fields(string(result.Value)), ""); got != want && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("got %s, %v, want %s", got, err, want)
		}
	}
}

func TestOutputShapes(t *testing.T) {
	pool := newPool(t, time.Minute, 0)
	for expression, want := range map[string]string{
		`o`:                                  "[output] []",
		`[null, {}, [[o]]]`:                  "[output[2][0][0]] []",
		`{kind: o, 'a-b': {c: o}, h:: 1}`:    `[output["a-b"].c output.kind] []`,
		`{kind: 'List', items: [o, null]}`:   "[output.items[0]] []",
		`o {kind: 'AllowList', items: [1]}`:  "[output] []",
		`[o, c.pending('soon') + c.wave(1)]`: "[output[0]] [soon]",
		`{web: [o, 'text']}`:                 "output.web[1] is a string",
		`{a: {kind: 'Pod'}}`:                 "output.a is a Pod without an apiVersion",
		`[{metadata: {name: 'a'}}]`:          "output[0] is an object without a kind",
		`[o for i in std.range(0, 5000)]`:    "more than 5000 objects",
	} {
		result, err := pool.Run(t.Context(), job(t, manifest(`local c = import 'controller.libsonnet', o = {apiVersion: 'v1', kind: 'A', metadata: {name: 'a'}}; `+expression)))
		var paths []string
		for _, o := range result.Objects {
			paths = append(paths, o.Path)
		}
		if got := fmt.Sprint(paths, result.Pending, err); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", expression, got, want)
		}
	}
}

func TestOutputLimit(t *testing.T) {
	_, err := newPool(t, 5*time.Minute, 4<<30).Run(t.Context(), job(t, files{"t/manifest.jsonnet": `[importstr 'big' for i in std.range(0, 64)]`, "t/big": strings.Repeat("x", 1<<20)}))
	if err == nil || !strings.Contains(err.Error(), "over the limit of 64 MiB") {
		t.Fatal(err)
	}
}

func TestNothingOfOneParentReachesTheNext(t *testing.T) {
	pool, j := newPool(t, time.Minute, 0), job(t, files{"t/manifest.jsonnet": "import 'name'", "t/name": "[std.extVar('name'), std.extVar('spec')]"})
	for _, name := range []string{"a", "b"} {
		j.Parent, j.Value = []byte(`{"metadata": {"name": "`+name+`"}}`), true
		result, err := pool.Run(t.Context(), j)
		if got := strings.Join(strings.Fields(string(result.Value)), ""); err != nil || got != `["`+name+`",null]` || result.ReadObject {
			t.Fatalf("got %s, %v", got, err)
		}
	}
}

func TestRunawaysAreKilledAndThePoolGoesOn(t *testing.T) {
	const spin = `local f(n) = if n == 0 then 1 else f(n - 1) + f(n - 1); f(100)`
	for want, c := range map[string]struct {
		pool *engine.Pool
		text string
	}{
		"killed after 2s":  {newPool(t, 2*time.Second, 0), spin},
		"more than 80 MiB": {newPool(t, time.Minute, 80<<20), `std.length(std.range(1, 1e7))`},
	} {
		_, err := c.pool.Run(t.Context(), job(t, manifest(c.text)))
		if killed, _ := errors.AsType[*engine.Error](err); killed == nil || !killed.Heavy || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
		if _, err := c.pool.Run(t.Context(), job(t, manifest("null"))); err != nil {
			t.Error(err)
		}
	}
}

// stalling holds a render in its look-up.
type stalling struct{ entered chan struct{} }

func (s stalling) Lookup(ctx context.Context, _ engine.Query) ([][]byte, error) {
	close(s.entered)
	<-ctx.Done()
	return nil, ctx.Err()
}

func TestOneHeavyRenderAtATime(t *testing.T) {
	pool, first, second := newPool(t, time.Minute, 0), job(t, manifest(`(import 'controller.libsonnet').get('a', 'b')`)), job(t, manifest("null"))
	entered, ended := make(chan struct{}), make(chan error)
	first.Heavy, first.Lookups, second.Impatient = true, stalling{entered}, true
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		_, err := pool.Run(ctx, first)
		ended <- err
	}()
	<-entered
	_, light := pool.Run(t.Context(), second)
	second.Heavy = true
	_, heavy := pool.Run(t.Context(), second)
	cancel()
	if cancelled := <-ended; light != nil || !errors.Is(heavy, engine.ErrBusy) || !errors.Is(cancelled, context.Canceled) {
		t.Fatal(light, heavy, cancelled)
	}
}
