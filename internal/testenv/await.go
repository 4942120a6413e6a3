package testenv

import (
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Await waits for an object to exist.
func (w *World) Await(kind, name string) (u *unstructured.Unstructured) {
	w.T.Helper()
	Eventually(w.T, func() error {
		if u = w.Get(kind, name); u == nil {
			return fmt.Errorf("%s %s does not exist", kind, name)
		}
		return nil
	})
	return u
}

// AwaitGone waits for an object not to exist.
func (w *World) AwaitGone(kind, name string) {
	w.T.Helper()
	Eventually(w.T, func() error {
		if u := w.Get(kind, name); u != nil {
			return fmt.Errorf("%s %s still exists: %v", kind, name, u.Object)
		}
		return nil
	})
}

// AwaitField waits for Field to give want.
func (w *World) AwaitField(kind, name, path, want string) {
	w.T.Helper()
	Eventually(w.T, func() error {
		if got := Field(w.Get(kind, name), path); got != w.expand(want) {
			return fmt.Errorf("%s of %s %s is %q, want %q", path, kind, name, got, want)
		}
		return nil
	})
}

// AwaitCount waits for the namespace to have n objects of a kind.
func (w *World) AwaitCount(kind string, n int) (items []unstructured.Unstructured) {
	w.T.Helper()
	Eventually(w.T, func() error {
		if items = w.List(kind); len(items) != n {
			return fmt.Errorf("there are %d of %s, want %d", len(items), kind, n)
		}
		return nil
	})
	return items
}

// Condition returns one of an object's conditions, or an empty one.
func Condition(u *unstructured.Unstructured, kind string) *unstructured.Unstructured {
	if u != nil {
		conditions, _, _ := unstructured.NestedSlice(u.Object, "status", "conditions")
		for _, c := range conditions {
			if fields, _ := c.(map[string]any); fields["type"] == kind {
				return &unstructured.Unstructured{Object: fields}
			}
		}
	}
	return &unstructured.Unstructured{}
}

// AwaitReason is AwaitReasonOf for a Widget.
func (w *World) AwaitReason(name, reason string, texts ...string) *unstructured.Unstructured {
	w.T.Helper()
	return w.AwaitReasonOf(Widget, name, reason, texts...)
}

// AwaitReasonOf waits for the Ready condition of the present generation to have a reason, and a message that
// contains the texts.
func (w *World) AwaitReasonOf(kind, name, reason string, texts ...string) (parent *unstructured.Unstructured) {
	w.T.Helper()
	Eventually(w.T, func() error {
		parent = w.Get(kind, name)
		ready := Condition(parent, "Ready")
		ok := Field(ready, "reason") == reason && Field(ready, "observedGeneration") == Field(parent, "metadata generation")
		for _, text := range texts {
			ok = ok && strings.Contains(Field(ready, "message"), w.expand(text))
		}
		if !ok {
			return fmt.Errorf("the Ready condition of %s is %v, want %s with %q", name, ready.Object, reason, texts)
		}
		return nil
	})
	return parent
}

// AwaitEvent waits for an Event in the namespace with a reason and a text in its message.
func (w *World) AwaitEvent(reason, text string) {
	w.T.Helper()
	Eventually(w.T, func() error {
		var seen []string
		for _, event := range w.List("v1/Event") {
			if Field(&event, "reason") == reason && strings.Contains(Field(&event, "message"), w.expand(text)) {
				return nil
			}
			seen = append(seen, Field(&event, "reason")+": "+Field(&event, "message"))
		}
		return fmt.Errorf("no %s Event with %q among %q", reason, text, seen)
	})
}

// Metrics is a page of Prometheus samples.
type Metrics string

// Sum adds up the samples of a metric whose labels contain all the texts.
func (m Metrics) Sum(name string, texts ...string) (sum float64) {
	for line := range strings.Lines(string(m)) {
		match := strings.HasPrefix(line, name+"{") || strings.HasPrefix(line, name+" ")
		for _, text := range texts {
			match = match && strings.Contains(line, text)
		}
		if match {
			value, _ := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, " "):]), 64)
			sum += value
		}
	}
	return sum
}

// Metrics scrapes the manager.
func (w *World) Metrics() (page Metrics) {
	w.T.Helper()
	Eventually(w.T, func() error {
		response, err := http.Get("http://" + w.metricsAddress + "/metrics")
		if err != nil {
			return err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		page = Metrics(body)
		return err
	})
	return page
}

// Renders returns how many files the manager has rendered.
func (w *World) Renders() float64 {
	return w.Metrics().Sum("jsonnet_controller_render_duration_seconds_count")
}

// AwaitIdle waits until the manager has reported on this many parents and has had nothing to do for several
// scrapes in a row.
func (w *World) AwaitIdle(parents int) {
	w.T.Helper()
	last, calm := -1.0, 0
	Eventually(w.T, func() error {
		m := w.Metrics()
		passes, known := m.Sum("controller_runtime_reconcile_total"), m.Sum("jsonnet_controller_parents")
		busy := m.Sum("workqueue_depth") + m.Sum("controller_runtime_active_workers")
		if calm++; busy > 0 || passes != last || known != float64(parents) {
			calm = 0
		}
		if last = passes; calm < 4 {
			return fmt.Errorf("the manager knows %v of %d parents and is busy with %v", known, parents, busy)
		}
		return nil
	})
}

// Nudge has the manager render a Widget again without changing what it renders, and waits for that.
func (w *World) Nudge(name string) {
	w.T.Helper()
	before := w.Renders()
	w.Patch(Widget, name, fmt.Sprintf(`metadata: {annotations: {nudge: "%s"}}`, w.Get(Widget, name).GetResourceVersion()))
	Eventually(w.T, func() error {
		if w.Renders() == before {
			return fmt.Errorf("%s was not rendered again", name)
		}
		return nil
	})
}
