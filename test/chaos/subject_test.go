package chaos_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/jsonnet-controller/jsonnet-controller/internal/inventory"
	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
	"github.com/jsonnet-controller/jsonnet-controller/internal/testenv"
)

const (
	configMap = "v1/ConfigMap"
	secret    = "v1/Secret"
)

// manifest makes one child for each letter of spec.parts, and each letter is handled differently.
const manifest = `
local c = import 'controller.libsonnet';
local named(part, kind='ConfigMap') = {apiVersion: 'v1', kind: kind, metadata: {name: c.name + '-' + part}};
local plain(part) = named(part) {data: {v: c.spec.value}};
[{
	a: plain('a'),
	f: plain('f') {metadata+: {namespace: c.spec.far}},
	r: plain('r') {immutable: true} + c.update('recreate'),
	s: named('s', 'Secret') {stringData: {v: c.spec.value}},
	w: plain('w') + c.wave(1),
	x: plain('x') {metadata: {name: 'stranger'}},
}[part] for part in std.stringChars(c.spec.parts)]`

// handler makes two objects, so that an event can be interrupted in the middle.
func handler(event string) string {
	return `[{apiVersion: 'v1', kind: 'ServiceAccount', metadata: {generateName: 'made-',
		labels: {event: '` + event + `', parent: std.extVar('object').metadata.uid}}} for i in [1, 2]]`
}

// subject is a world under test, with a ledger of what its parents recorded.
type subject struct {
	*testenv.World
	far       string
	strangers []*unstructured.Unstructured

	mu     sync.Mutex
	ledger map[string]*history
}

// history sums up the versions of one parent's inventory that the API server returned.
type history struct {
	firstEvent, lastEvent uint64
	// wasNew says that oncreate was due, and created that it was then started.
	wasNew, created bool
}

func newSubject(t *testing.T) *subject {
	s := &subject{far: env.Namespace(t), ledger: map[string]*history{}}
	s.World = env.World(t, "", map[string]string{"t/manifest.jsonnet": manifest,
		"t/oncreate/a.jsonnet": handler("oncreate"), "t/onchange/a.jsonnet": handler("onchange"), "t/ondelete/a.jsonnet": handler("ondelete")})
	s.strangers = []*unstructured.Unstructured{s.Create(configMap, "stranger", `data: {v: theirs}`), s.Create(configMap, s.far+"/stranger", `{}`)}
	s.behave()
	return s
}

// behave ends any faults.
func (s *subject) behave() { s.Proxy.Intercept(s.forward) }

func (s *subject) spec(parts, value string) string {
	return fmt.Sprintf("spec: {parts: %q, value: %q, far: %s}", parts, value, s.far)
}

// forward passes a request on. A write is completed even if its sender dies meanwhile, and goes into the ledger.
func (s *subject) forward(w http.ResponseWriter, r *http.Request, next http.Handler) {
	if !testenv.Describe(r).IsWrite() {
		next.ServeHTTP(w, r)
		return
	}
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	r = r.WithContext(context.WithoutCancel(r.Context()))
	r.Body = io.NopCloser(bytes.NewReader(body))
	reply := httptest.NewRecorder()
	next.ServeHTTP(reply, r)
	if parent, err := object.Decode(reply.Body.Bytes()); err == nil && parent.Kind == "Widget" {
		s.note(parent)
	}
	maps.Copy(w.Header(), reply.Header())
	w.WriteHeader(reply.Code)
	_, _ = w.Write(reply.Body.Bytes())
}

func (s *subject) note(parent *object.Live) {
	listed, err := inventory.Decode(parent.Annotations[object.InventoryPrefix+"jsonnet-controller"])
	if err != nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	h, events := s.ledger[string(parent.UID)], listed.Events
	if h == nil {
		h = &history{firstEvent: events.Number}
		s.ledger[string(parent.UID)] = h
	}
	h.firstEvent, h.lastEvent = min(h.firstEvent, events.Number), max(h.lastEvent, events.Number)
	h.wasNew = h.wasNew || events.New || events.Started == "oncreate"
	h.created = h.created || !events.New
}

// shellParent leaves a parent and its children as the shell-script controller would have.
func (s *subject) shellParent(name string) {
	var stream strings.Builder
	for _, part := range []string{"a", "w"} {
		data, _ := json.Marshal(s.Parse(fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: %s-%s}, data: {v: "1", dropped: "1"}}`, name, part)))
		fmt.Fprintf(&stream, "---\n%s\n", data)
	}
	s.Kubectl(s.T, stream.String(), "-n", s.NS, "apply", "-f", "-")
	s.Create(testenv.Widget, name, fmt.Sprintf("{metadata: {finalizers: [jsonnet-controller], annotations: {jsonnetManifest: %q}}, %s}", stream.String()+"...\n", s.spec("aw", "1")))
}
