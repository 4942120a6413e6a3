package waiter

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/jsonnet-controller/jsonnet-controller/internal/cluster"
	"github.com/jsonnet-controller/jsonnet-controller/internal/condition"
	"github.com/jsonnet-controller/jsonnet-controller/internal/kinds"
)

// listTimeout keeps a server that has stopped answering from stopping the wait.
const listTimeout = time.Minute

// view is a condition.Reader that remembers its answers and keeps them current. Only the waiting goroutine touches
// it: watches send their events to that goroutine.
type view struct {
	catalog   *cluster.Client
	client    dynamic.Interface
	trace     func(string)
	resources map[string]kinds.Resource
	feeds     map[condition.Query]*feed
	// unwatchable has the queries whose watch was refused.
	unwatchable map[condition.Query]bool
	events      chan event
}

// feed is the answer to one query.
type feed struct {
	query   condition.Query
	objects map[string]*unstructured.Unstructured
	// stop ends the watch, and is nil without one.
	stop context.CancelFunc
	used bool
}

// event is a change to an object or, without an object, the end of the watch.
type event struct {
	feed    *feed
	object  *unstructured.Unstructured
	deleted bool
	err     error
}

func newView(config *rest.Config, trace func(string)) (*view, error) {
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	catalog, err := cluster.New(config)
	if trace == nil {
		trace = func(string) {}
	}
	return &view{
		catalog: catalog, client: client, trace: trace,
		// The built-in modes skip discovery, which is slow on a large cluster and may be forbidden.
		resources: map[string]kinds.Resource{
			condition.Pods:     {Version: "v1", Plural: "pods", Namespaced: true},
			condition.Services: {Version: "v1", Plural: "services", Namespaced: true},
			condition.Jobs:     {Group: "batch", Version: "v1", Plural: "jobs", Namespaced: true},
		},
		feeds:       map[condition.Query]*feed{},
		unwatchable: map[condition.Query]bool{},
		events:      make(chan event),
	}, err
}

// judge also drops the feeds that the condition no longer reads, such as a Service's old selector.
func (v *view) judge(ctx context.Context, c condition.Condition, namespace string) (condition.Verdict, error) {
	verdict, err := c.Judge(ctx, v, namespace)
	for _, f := range v.feeds {
		if !f.used && err == nil {
			v.drop(f)
		}
		f.used = false
	}
	return verdict, err
}

// List implements condition.Reader. A watch that it starts lasts as long as ctx.
func (v *view) List(ctx context.Context, q condition.Query) ([]*unstructured.Unstructured, error) {
	f := v.feeds[q]
	if f == nil {
		var err error
		if f, err = v.open(ctx, q); err != nil {
			return nil, err
		}
		v.feeds[q] = f
	}
	f.used = true
	return slices.Collect(maps.Values(f.objects)), nil
}

func (v *view) open(ctx context.Context, q condition.Query) (*feed, error) {
	request, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	client, err := v.clientFor(request, q)
	if err != nil {
		return nil, err
	}
	options := metav1.ListOptions{LabelSelector: q.LabelSelector, FieldSelector: q.FieldSelector}
	if q.Name != "" {
		options.FieldSelector = fields.OneTermEqualSelector("metadata.name", q.Name).String()
	}
	v.trace(fmt.Sprintf("listing %+v", q))
	f := &feed{query: q, objects: map[string]*unstructured.Unstructured{}}
	list, err := client.List(request, options)
	if apierrors.IsForbidden(err) && q.Name != "" {
		// For one name, a Role with only get is enough.
		object, err := client.Get(request, q.Name, metav1.GetOptions{})
		if err == nil {
			f.objects[key(object)] = object
		} else if !apierrors.IsNotFound(err) {
			return nil, err
		}
		return f, nil
	}
	if err != nil {
		return nil, err
	}
	for i := range list.Items {
		f.objects[key(&list.Items[i])] = &list.Items[i]
	}
	if !v.unwatchable[q] {
		options.ResourceVersion = list.GetResourceVersion()
		ctx, f.stop = context.WithCancel(ctx)
		go follow(ctx, client, options, f, v.events)
	}
	return f, nil
}

func (v *view) clientFor(ctx context.Context, q condition.Query) (dynamic.ResourceInterface, error) {
	resource, known := v.resources[q.Resource]
	if !known {
		var err error
		if resource, err = v.catalog.Resolve(ctx, q.Resource); errors.Is(err, kinds.ErrNotServed) {
			return nil, fmt.Errorf("%w; the other modes are %s", err, condition.Modes)
		} else if err != nil {
			return nil, err
		}
		v.resources[q.Resource] = resource
	}
	client := v.client.Resource(schema.GroupVersionResource{Group: resource.Group, Version: resource.Version, Resource: resource.Plural})
	if !resource.Namespaced {
		return client, nil
	}
	return client.Namespace(q.Namespace), nil
}

// follow sends a watch's events, and then its end.
func follow(ctx context.Context, client dynamic.ResourceInterface, options metav1.ListOptions, f *feed, events chan<- event) {
	send := func(e event) {
		select {
		case events <- e:
		case <-ctx.Done():
		}
	}
	earliest := time.After(reconnectDelay)
	watcher, err := client.Watch(ctx, options)
	if err == nil {
		for change := range watcher.ResultChan() {
			object, ok := change.Object.(*unstructured.Unstructured)
			if !ok || change.Type == watch.Error {
				break
			}
			if change.Type != watch.Bookmark {
				send(event{feed: f, object: object, deleted: change.Type == watch.Deleted})
			}
		}
		watcher.Stop()
	}
	if !refused(err) {
		select {
		case <-earliest:
		case <-ctx.Done():
		}
	}
	send(event{feed: f, err: err})
}

func refused(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsMethodNotSupported(err)
}

func (v *view) apply(e event) {
	f := e.feed
	switch {
	case v.feeds[f.query] != f:
		// The feed was dropped while the event was on its way.
	case e.object != nil && e.deleted:
		v.trace(fmt.Sprintf("%s %s is gone", e.object.GetKind(), key(e.object)))
		delete(f.objects, key(e.object))
	case e.object != nil:
		v.trace(fmt.Sprintf("%s %s changed", e.object.GetKind(), key(e.object)))
		f.objects[key(e.object)] = e.object
	case refused(e.err):
		v.trace("polling, because watching was refused: " + e.err.Error())
		v.unwatchable[f.query] = true
		f.stop()
		f.stop = nil
	default:
		v.trace("the watch ended")
		v.drop(f)
	}
}

// expire forgets the answers that no watch keeps current.
func (v *view) expire() {
	maps.DeleteFunc(v.feeds, func(_ condition.Query, f *feed) bool { return f.stop == nil })
}

func (v *view) drop(f *feed) {
	if f.stop != nil {
		f.stop()
	}
	delete(v.feeds, f.query)
}

func key(object *unstructured.Unstructured) string {
	return object.GetNamespace() + "/" + object.GetName()
}
