package chaos_test

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/jsonnet-controller/jsonnet-controller/internal/testenv"
)

// settle waits until every guarantee holds, and then requires silence, from this manager and from a new one.
func (s *subject) settle() {
	s.T.Helper()
	testenv.Eventually(s.T, s.verify)
	parents := len(s.List(testenv.Widget))
	s.AwaitIdle(parents)
	s.Stop()
	testenv.Must(s.T, errors.Join(s.verifySilence(parents), s.verify()))
	s.Stop()
}

func (s *subject) verifySilence(parents int) error {
	s.Proxy.Take(nil)
	s.Run().AwaitIdle(parents)
	if writes := s.Proxy.Take(testenv.Request.IsWrite); len(writes) > 0 {
		return fmt.Errorf("the manager is not silent: %v", writes)
	}
	return nil
}

// verify works out what should exist from the parents' specs alone, without the product's code.
func (s *subject) verify() error {
	parents := s.List(testenv.Widget)
	return errors.Join(verifyParents(parents), s.verifyChildren(parents), s.verifyStrangers(), s.verifyHandlers(parents))
}

func verifyParents(parents []unstructured.Unstructured) (all error) {
	for _, p := range parents {
		ready := testenv.Condition(&p, "Ready")
		switch {
		case p.GetDeletionTimestamp() != nil:
			all = errors.Join(all, fmt.Errorf("the finalizer of %s is stuck: %v", p.GetName(), ready.Object))
		case testenv.Field(ready, "status") != "True" || testenv.Field(ready, "observedGeneration") != fmt.Sprint(p.GetGeneration()):
			all = errors.Join(all, fmt.Errorf("%s is not ready: %v", p.GetName(), ready.Object))
		case testenv.Field(&p, "metadata finalizers") != "[jsonnet-controller.io/jsonnet-controller]" || len(p.GetAnnotations()) != 1:
			all = errors.Join(all, fmt.Errorf("%s has the marks %v and %v", p.GetName(), p.GetFinalizers(), p.GetAnnotations()))
		}
	}
	return all
}

func (s *subject) verifyChildren(parents []unstructured.Unstructured) (all error) {
	want := map[string]string{}
	for _, p := range parents {
		for _, part := range testenv.Field(&p, "spec parts") {
			kind, namespace, value := "ConfigMap", s.NS, testenv.Field(&p, "spec value")
			switch part {
			case 'f':
				namespace = s.far
			case 's':
				kind, value = "Secret", base64.StdEncoding.EncodeToString([]byte(value))
			}
			want[fmt.Sprintf("%s %s/%s-%c", kind, namespace, p.GetName(), part)] = "map[v:" + value + "]"
		}
	}
	far := *s.World
	far.NS = s.far
	for _, child := range append(append(s.List(configMap), s.List(secret)...), far.List(configMap)...) {
		key := fmt.Sprintf("%s %s/%s", child.GetKind(), child.GetNamespace(), child.GetName())
		if data, wanted := want[key]; !wanted && child.GetName() != "stranger" {
			all = errors.Join(all, fmt.Errorf("%s has leaked", key))
		} else if got := testenv.Field(&child, "data"); wanted && got != data {
			all = errors.Join(all, fmt.Errorf("%s holds %s, want %s", key, got, data))
		}
		delete(want, key)
	}
	for key := range want {
		all = errors.Join(all, fmt.Errorf("%s is lost", key))
	}
	return all
}

func (s *subject) verifyStrangers() (all error) {
	for _, was := range s.strangers {
		if now := s.Get(configMap, was.GetNamespace()+"/stranger"); now == nil || now.GetResourceVersion() != was.GetResourceVersion() {
			all = errors.Join(all, fmt.Errorf("the stranger in %s was touched", was.GetNamespace()))
		}
	}
	return all
}

func (s *subject) verifyHandlers(parents []unstructured.Unstructured) (all error) {
	made, alive := map[string]uint64{}, map[string]bool{}
	for _, account := range s.List("v1/ServiceAccount") {
		made[account.GetLabels()["event"]+" of "+account.GetLabels()["parent"]]++
	}
	for _, p := range parents {
		alive[string(p.GetUID())] = true
	}
	once := map[bool]uint64{true: 1}
	s.mu.Lock()
	defer s.mu.Unlock()
	for uid, h := range s.ledger {
		for event, times := range map[string]uint64{"oncreate": once[h.wasNew && h.created], "onchange": h.lastEvent - h.firstEvent, "ondelete": once[!alive[uid]]} {
			key := event + " of " + uid
			if made[key] != 2*times {
				all = errors.Join(all, fmt.Errorf("%s was recorded %d times and made %d objects, want %d", key, times, made[key], 2*times))
			}
			delete(made, key)
		}
	}
	for key := range made {
		all = errors.Join(all, fmt.Errorf("%s made objects but was never recorded", key))
	}
	return all
}

func TestTheCheckCanFail(t *testing.T) {
	t.Parallel()
	s := newSubject(t)
	uid := s.Create(testenv.Widget, "p", s.spec("afs", "1")).GetUID()
	s.Create(testenv.Widget, "q", s.spec("a", "1"))
	s.Run()
	s.settle()
	for _, damage := range []struct {
		complaint string
		do        func()
	}{
		{"has leaked", func() { s.Create(configMap, s.far+"/p-old", `{}`) }},
		{"is lost", func() { s.Delete(secret, "p-s") }},
		{"holds map[v:2]", func() { s.Patch(configMap, "p-a", `data: {v: "2"}`) }},
		{"was touched", func() { s.Patch(configMap, "stranger", `data: {v: ours}`) }},
		{"made 3 objects", func() {
			s.Create("v1/ServiceAccount", "again", fmt.Sprintf(`metadata: {labels: {event: oncreate, parent: %q}}`, uid))
		}},
		{"is stuck", func() { s.Delete(testenv.Widget, "q") }},
	} {
		before := fmt.Sprint(s.verify())
		damage.do()
		if after := fmt.Sprint(s.verify()); strings.Contains(before, damage.complaint) || !strings.Contains(after, damage.complaint) {
			t.Errorf("the check should begin to say %q; it went from\n%s\nto\n%s", damage.complaint, before, after)
		}
	}
	if s.verifySilence(1) == nil {
		t.Error("a manager that had repairs to make passed for silent")
	}
}
