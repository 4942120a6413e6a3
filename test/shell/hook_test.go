package shell_test

import (
	"context"
	"fmt"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/jsonnet-controller/jsonnet-controller/internal/hook"
	"github.com/jsonnet-controller/jsonnet-controller/internal/testenv"
)

// patcher counts the requests that it sends.
type patcher struct {
	object   *unstructured.Unstructured
	requests int
}

func (p *patcher) MergePatch(ctx context.Context, patch []byte, status bool) (map[string]any, error) {
	p.requests++
	saved, raw := p.object.DeepCopy(), client.RawPatch(types.MergePatchType, patch)
	var err error
	if status {
		err = env.Client.Status().Patch(ctx, saved, raw)
	} else {
		err = env.Client.Patch(ctx, saved, raw)
	}
	return saved.Object, err
}

// runHook runs a script as a template directory's hook is run, and also returns the number of requests.
func (s sandbox) runHook(object *unstructured.Unstructured, script string) (hook.Result, int, error) {
	s.t.Helper()
	var output strings.Builder
	h := hook.Hook{Command: []string{"bash", "-ec", script, "hook"}, Dir: s.dir, WholeObject: true, Stdout: &output, Stderr: &output}
	p, given := &patcher{object: object}, object.DeepCopy()
	result, err := h.Run(s.t.Context(), given.Object, object.GetKind() == "Service", p)
	if !reflect.DeepEqual(given, object) {
		s.t.Error("Run modified its input")
	}
	if object.GetKind() == "Secret" && strings.Contains(output.String(), "API server") {
		s.t.Errorf("the server's words about a Secret were printed: %s", &output)
	}
	return result, p.requests, err
}

func TestHookRemovesAKeyThatIsLeftOut(t *testing.T) {
	s := newSandbox(t)
	config := s.configMap("a")
	result, requests, err := s.runHook(config, `sed -i.old '/^  size:/d; /^  uid:/d; /^  resourceVersion:/d' "$2"; echo 90s >"$3"`)
	testenv.Must(t, err)
	if !result.Wrote || result.Gone || requests != 1 || !result.RequeueSet || result.Requeue != 90*time.Second || len(result.Warnings) > 0 {
		t.Errorf("got %+v after %d requests", result, requests)
	}
	if got := fmt.Sprint(result.Object["data"]); got != "map[colour:red]" || s.live(config, "data") != got {
		t.Errorf("the result has %s, and the server %s", got, s.live(config, "data"))
	}
}

func TestHookThatOnlyReformatsWritesNothing(t *testing.T) {
	s := newSandbox(t)
	config := s.create(`{apiVersion: v1, kind: ConfigMap, metadata: {name: a},
data: {"y": "n", a: "1e3", b: "on", c: "2026-01-01", d: "0755", e: "  indented\nlines\n\n", f: "", g: "é\t\u2028"}}`)
	for _, script := range []string{
		`true`,
		`rm "$3"; printf '%s\n' --- "$(cat "$2")" ... >"$2"`,
		// Some YAML libraries see no need for these quotes.
		`sed -i.old -E 's/"(y|n|1e3|on|2026-01-01|0755)"/\1/g' "$2"`,
	} {
		result, requests, err := s.runHook(config, script)
		if err != nil || requests != 0 || result.Wrote || result.RequeueSet {
			t.Errorf("%s: %d requests, error %v, data %s", script, requests, err, s.live(config, "data"))
		}
	}
	_, _, err := s.runHook(config, `sed -i.old 's/^data:/&\n  copy: |2+\n      indented\n    lines\n/' "$2"`)
	testenv.Must(t, err)
	if got := s.live(config, "data", "copy"); got != "  indented\nlines\n\n" {
		t.Errorf("a block scalar became %q", got)
	}
}

func TestHookFailuresChangeAndRevealNothing(t *testing.T) {
	s := newSandbox(t)
	secret := s.create(`{apiVersion: v1, kind: Secret, metadata: {name: a}, data: {key: hunter22}}`)
	const edit = `echo 'stringData: {a: b}' >>"$2"; `
	for script, want := range map[string]string{
		edit + `cat "$2"; exit 7`:                            "exit code 7",
		edit + `kill -9 $$`:                                  "signal: killed",
		edit + `echo hunter22 >"$3"`:                         "requeue file",
		edit + `echo -1 >"$3"`:                               "requeue file",
		edit + `echo NaN >"$3"`:                              "requeue file",
		`echo 'a: [hunter22' >>"$2"`:                         "invalid YAML in its object file, near line",
		`echo 'a: *hunter22' >>"$2"`:                         "invalid YAML",
		`echo 'a: !!int hunter22' >>"$2"`:                    "invalid YAML",
		`: >"$2"`:                                            "empty",
		`rm "$2"`:                                            "unreadable",
		`rm "$2"; mkfifo "$2"`:                               "not a regular file",
		`echo hunter22 >"$2"`:                                "exactly one YAML object",
		`printf -- '---\na: b\n' >>"$2"`:                     "exactly one YAML object",
		`sed -i.old 's/^  name: a/  name: hunter22/' "$2"`:   "metadata.name",
		`sed -i.old '/^  namespace:/d' "$2"`:                 "metadata.namespace",
		`sed -i.old 's/^  uid: .*/  uid: x/' "$2"`:           "metadata.uid",
		`sed -i.old 's/^kind: .*/kind: ConfigMap/' "$2"`:     "kind",
		`sed -i.old 's/^type: .*/type: hunter22/' "$2"`:      "type: Invalid",
		`sed -i.old 's/hunter22/hunter22 not base64!/' "$2"`: "refused",
	} {
		result, _, err := s.runHook(secret, script)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter22") || result.Wrote {
			t.Errorf("%s: got error %v, want one with %q and no value", script, err, want)
		}
	}
	s.requireUnchanged(secret)
}

func TestHookThatCannotStartNamesTheFix(t *testing.T) {
	s := newSandbox(t)
	config := s.configMap("a")
	testenv.WriteFiles(t, s.dir, map[string]string{"plain": "true\n", "crlf": "#!/bin/sh\r\ntrue\r\n"})
	for file, want := range map[string]string{"plain": "chmod +x", "crlf": "CRLF"} {
		_, err := hook.Hook{Command: []string{filepath.Join(s.dir, file)}}.Run(t.Context(), config.Object, false, &patcher{object: config})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got error %v, want one with %q", file, err, want)
		}
	}
}

func TestHookEndsAtItsContextsDeadline(t *testing.T) {
	s := newSandbox(t)
	config := s.configMap("a")
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	_, err := hook.Hook{Command: []string{"bash", "-c", "sleep 600"}}.Run(ctx, config.Object, false, &patcher{object: config})
	if err == nil || !strings.Contains(err.Error(), "timeout") {
		t.Errorf("got error %v, want a timeout", err)
	}
}

func TestHookOnAStaleObjectConflicts(t *testing.T) {
	s := newSandbox(t)
	stale := s.configMap("a")
	current := stale.DeepCopy()
	s.patch(current, `{data: {colour: blue}}`)
	if _, _, err := s.runHook(stale, `sed -i.old 's/colour: red/colour: green/' "$2"`); !apierrors.IsConflict(err) {
		t.Errorf("got error %v, want a conflict", err)
	}
	s.requireUnchanged(current)
}

func TestHookSavesStatusBeforeReleasingTheObject(t *testing.T) {
	s := newSandbox(t)
	service := s.service("a", "a")
	s.patch(service, `{metadata: {finalizers: [example.com/f]}}`)
	testenv.Must(t, env.Client.Delete(t.Context(), service))
	testenv.Must(t, env.Client.Get(t.Context(), client.ObjectKeyFromObject(service), service))
	result, requests, err := s.runHook(service, `[ "$1" = Delete ]
		sed -i.old '/^  finalizers:/d; /^  - example.com.f/d' "$2"
		echo '  conditions: [{type: Done, status: "True", reason: Done, message: "", lastTransitionTime: "2026-01-01T00:00:00Z"}]' >>"$2"`)
	testenv.Must(t, err)
	if !result.Gone || !result.Wrote || requests != 2 || !strings.Contains(fmt.Sprint(result.Object["status"]), "Done") {
		t.Errorf("got %+v after %d requests", result, requests)
	}
	if err := env.Client.Get(t.Context(), client.ObjectKeyFromObject(service), service); !apierrors.IsNotFound(err) {
		t.Errorf("the Service should be gone: %v", err)
	}
}
