package condition

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/jsonnet-controller/jsonnet-controller/pkg/ready"
)

// Query selects objects of one resource. An empty field selects everything. For a cluster-scoped resource, the
// Reader ignores Namespace.
type Query struct {
	Resource      string
	Namespace     string
	Name          string
	LabelSelector string
	FieldSelector string
}

// Reader finds live objects. Finding none is not an error.
type Reader interface {
	List(ctx context.Context, q Query) ([]*unstructured.Unstructured, error)
}

// Verdict is the state of a condition at one moment.
type Verdict struct {
	Done bool
	// Missing means that a named object does not exist, or that a selector matches nothing.
	Missing bool
	// Failed means that something has failed in a way that the mode does not accept.
	Failed bool
	// Message names what is in the way. It changes only when the objects do.
	Message string
}

// Judge reads the objects and says whether the condition holds.
func (c Condition) Judge(ctx context.Context, r Reader, defaultNamespace string) (Verdict, error) {
	var objects []*unstructured.Unstructured
	var verdicts []Verdict
	for _, query := range c.queries(defaultNamespace) {
		found, err := list(ctx, r, query)
		if err != nil {
			return Verdict{}, err
		}
		if len(found) == 0 {
			verdicts = append(verdicts, c.missing(query))
		}
		objects = append(objects, found...)
	}
	if c.mode == "pod" {
		return all(append(verdicts, c.judgePods(objects)...)), nil
	}
	for _, object := range objects {
		switch c.mode {
		case "job":
			verdicts = append(verdicts, c.judgeJob(object))
		case "service":
			verdict, err := c.judgeService(ctx, r, object)
			if err != nil {
				return Verdict{}, err
			}
			verdicts = append(verdicts, verdict)
		default:
			result := ready.Of(object)
			verdicts = append(verdicts, Verdict{
				Done:    result.State == ready.Ready,
				Failed:  result.State == ready.Failed,
				Message: c.describe(object) + ": " + cmp.Or(result.Message, string(result.State)),
			})
		}
	}
	return all(verdicts), nil
}

func (c Condition) queries(defaultNamespace string) []Query {
	query := Query{Resource: c.Resource(), LabelSelector: c.labelSelector, FieldSelector: c.fieldSelector}
	if !c.AllNamespaces {
		query.Namespace = cmp.Or(c.Namespace, defaultNamespace)
	}
	if len(c.names) == 0 {
		return []Query{query}
	}
	queries := make([]Query, len(c.names))
	for i, name := range c.names {
		query.Name = name
		queries[i] = query
	}
	return queries
}

// list sorts, so that a message does not depend on the order of a cache.
func list(ctx context.Context, r Reader, query Query) ([]*unstructured.Unstructured, error) {
	found, err := r.List(ctx, query)
	return slices.SortedFunc(slices.Values(found), func(a, b *unstructured.Unstructured) int {
		return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
	}), err
}

func (c Condition) missing(query Query) Verdict {
	if query.Name != "" {
		return Verdict{Missing: true, Message: fmt.Sprintf("%s %s does not exist", c.mode, query.Name)}
	}
	return Verdict{Missing: true, Message: fmt.Sprintf("no %s matches", c.mode)}
}

// all is done when every verdict is. Otherwise it speaks of the worst one.
func all(verdicts []Verdict) Verdict {
	open := slices.DeleteFunc(slices.Clone(verdicts), func(v Verdict) bool { return v.Done })
	if len(open) == 0 {
		if len(verdicts) == 1 {
			return verdicts[0]
		}
		return Verdict{Done: true, Message: fmt.Sprintf("all %d are done", len(verdicts))}
	}
	worst := open[max(0, slices.IndexFunc(open, func(v Verdict) bool { return v.Failed }))]
	worst.Missing = slices.ContainsFunc(open, func(v Verdict) bool { return v.Missing })
	if len(open) > 1 {
		worst.Message += fmt.Sprintf(" (and %d more)", len(open)-1)
	}
	return worst
}

func (c Condition) judgePods(pods []*unstructured.Unstructured) []Verdict {
	verdicts := make([]Verdict, len(pods))
	failures := 0
	for i, pod := range pods {
		name := c.describe(pod)
		switch phase, _, _ := unstructured.NestedString(pod.Object, "status", "phase"); {
		case phase == "Succeeded":
			verdicts[i] = Verdict{Done: true, Message: name + " has completed"}
		case phase == "Failed":
			failures++
			verdicts[i] = Verdict{Done: c.tolerance != Strict, Failed: c.tolerance == Strict, Message: name + " has failed"}
		case holds(pod, "Ready"):
			verdicts[i] = Verdict{Done: true, Message: name + " is ready"}
		default:
			verdicts[i] = Verdict{Message: name + " is not ready"}
		}
	}
	if c.tolerance == WithReady && failures > 0 && failures == len(pods) {
		return []Verdict{{Failed: true, Message: verdicts[0].Message + ", and no pod is ready or has completed"}}
	}
	return verdicts
}

// judgeJob goes by conditions, because the counters look the same between two attempts as after the last.
func (c Condition) judgeJob(job *unstructured.Unstructured) Verdict {
	name := c.describe(job)
	succeeded, _, _ := unstructured.NestedInt64(job.Object, "status", "succeeded")
	complete := holds(job, "Complete")
	switch {
	case !complete && !holds(job, "Failed"):
		return Verdict{Message: name + " has not finished"}
	case c.tolerance == WithReady && succeeded == 0:
		return Verdict{Failed: true, Message: name + " has failed: none of its pods succeeded"}
	case complete:
		return Verdict{Done: true, Message: name + " has succeeded"}
	default:
		return Verdict{Done: c.tolerance != Strict, Failed: c.tolerance == Strict, Message: name + " has failed"}
	}
}

func (c Condition) judgeService(ctx context.Context, r Reader, service *unstructured.Unstructured) (Verdict, error) {
	name := c.describe(service)
	selector, _, _ := unstructured.NestedStringMap(service.Object, "spec", "selector")
	if len(selector) == 0 {
		return Verdict{Failed: true, Message: name + " has no selector, so it selects no pods; the mode v1/Service waits only for it to exist"}, nil
	}
	pods, err := list(ctx, r, Query{Resource: Pods, Namespace: service.GetNamespace(), LabelSelector: labels.Set(selector).String()})
	if err != nil {
		return Verdict{}, err
	}
	if len(pods) == 0 {
		return Verdict{Missing: true, Message: name + " selects no pods yet"}, nil
	}
	verdict := all(c.judgePods(pods))
	verdict.Message = name + ": " + verdict.Message
	return verdict, nil
}

func (c Condition) describe(object *unstructured.Unstructured) string {
	if c.AllNamespaces && object.GetNamespace() != "" {
		return object.GetKind() + " " + object.GetNamespace() + "/" + object.GetName()
	}
	return object.GetKind() + " " + object.GetName()
}

func holds(object *unstructured.Unstructured, conditionType string) bool {
	field, _, _ := unstructured.NestedFieldNoCopy(object.Object, "status", "conditions")
	conditions, _ := field.([]any)
	return slices.ContainsFunc(conditions, func(item any) bool {
		condition, _ := item.(map[string]any)
		return condition["type"] == conditionType && condition["status"] == "True"
	})
}
