// Package metrics defines the Prometheus metrics. No label names an object, so their number stays small.
package metrics

import (
	"errors"

	"github.com/prometheus/client_golang/prometheus"
)

// Metrics are the manager's own, beside controller-runtime's.
type Metrics struct {
	parents, up                               *prometheus.GaugeVec
	render                                    *prometheus.HistogramVec
	actions, repairs, handlers, hooks, slowed *prometheus.CounterVec
	reloads                                   *prometheus.CounterVec
	lastReload                                prometheus.Gauge
}

// New registers the metrics, or shares them if a registry has them already.
func New(registry prometheus.Registerer) *Metrics {
	const prefix = "jsonnet_controller_"
	perWatch := func(more ...string) []string { return append([]string{"watch", "resource"}, more...) }
	counter := func(name, help string, labels []string) *prometheus.CounterVec {
		return register(registry, prometheus.NewCounterVec(prometheus.CounterOpts{Name: prefix + name, Help: help}, labels))
	}
	gauge := func(name, help string, labels []string) *prometheus.GaugeVec {
		return register(registry, prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: prefix + name, Help: help}, labels))
	}
	m := &Metrics{
		parents:  gauge("parents", "Parents, by the reason of their Ready condition.", perWatch("reason")),
		up:       gauge("watch_up", "1 while a watch's resource is served, readable and cached.", perWatch()),
		actions:  counter("child_actions_total", "Writes to children, by action.", perWatch("action")),
		repairs:  counter("drift_repairs_total", "Edits and deletions of children that were undone.", perWatch()),
		handlers: counter("handler_runs_total", "Attempts at a lifecycle event's handlers.", perWatch("event", "result")),
		hooks:    counter("hook_runs_total", "Calls of a directory's hook.", perWatch("result")),
		slowed:   counter("slowed_passes_total", "Passes put off because a parent keeps changing.", perWatch()),
		reloads:  counter("reloads_total", "Reloads of watches.json and the templates.", []string{"result"}),
		render: register(registry, prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: prefix + "render_duration_seconds", Help: "Time to render one file, with look-ups and the wait for a worker.",
			Buckets: prometheus.ExponentialBuckets(0.0005, 4, 9),
		}, perWatch())),
		lastReload: register(registry, prometheus.NewGauge(prometheus.GaugeOpts{
			Name: prefix + "last_reload_successful", Help: "0 while the files on disk are broken and an earlier version runs.",
		})),
	}
	m.lastReload.Set(1)
	m.reloads.WithLabelValues(result(true))
	m.reloads.WithLabelValues(result(false))
	return m
}

func register[C prometheus.Collector](registry prometheus.Registerer, collector C) C {
	if already, ok := errors.AsType[prometheus.AlreadyRegisteredError](registry.Register(collector)); ok {
		return already.ExistingCollector.(C)
	}
	return collector
}

func result(ok bool) string {
	if ok {
		return "success"
	}
	return "failure"
}

// Reloaded counts one reload.
func (m *Metrics) Reloaded(ok bool) {
	m.reloads.WithLabelValues(result(ok)).Inc()
	m.lastReload.Set(truth(ok))
}

func truth(is bool) float64 {
	if is {
		return 1
	}
	return 0
}

// Watch is the metrics of one watch.
type Watch struct {
	all            *Metrics
	name, resource string
}

// Watch returns one watch's metrics.
func (m *Metrics) Watch(name, resource string) Watch {
	m.repairs.WithLabelValues(name, resource)
	return Watch{m, name, resource}
}

// Up says whether the watch is running.
func (w Watch) Up(up bool) { w.all.up.WithLabelValues(w.name, w.resource).Set(truth(up)) }

// Moved counts a parent under another reason. An empty reason is none.
func (w Watch) Moved(from, to string) {
	if from != "" {
		w.all.parents.WithLabelValues(w.name, w.resource, from).Dec()
	}
	if to != "" {
		w.all.parents.WithLabelValues(w.name, w.resource, to).Inc()
	}
}

// Rendered records one render.
func (w Watch) Rendered(seconds float64) {
	w.all.render.WithLabelValues(w.name, w.resource).Observe(seconds)
}

// Acted counts one write to a child.
func (w Watch) Acted(action string) { w.all.actions.WithLabelValues(w.name, w.resource, action).Inc() }

// Repaired counts one repair of drift.
func (w Watch) Repaired() { w.all.repairs.WithLabelValues(w.name, w.resource).Inc() }

// Handled counts one attempt at an event.
func (w Watch) Handled(event string, ok bool) {
	w.all.handlers.WithLabelValues(w.name, w.resource, event, result(ok)).Inc()
}

// Hooked counts one call of the hook.
func (w Watch) Hooked(ok bool) { w.all.hooks.WithLabelValues(w.name, w.resource, result(ok)).Inc() }

// Slowed counts one pass that was put off.
func (w Watch) Slowed() { w.all.slowed.WithLabelValues(w.name, w.resource).Inc() }

// Remove drops the gauges of a watch that has stopped.
func (w Watch) Remove() {
	labels := prometheus.Labels{"watch": w.name, "resource": w.resource}
	w.all.parents.DeletePartialMatch(labels)
	w.all.up.DeletePartialMatch(labels)
}
