package cluster

import (
	"context"
	"encoding/json"
	"io"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"github.com/jsonnet-controller/jsonnet-controller/internal/kinds"
	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
)

// Selection is part of a resource. Empty fields select everything.
type Selection struct {
	Resource       kinds.Resource
	Namespace      string
	Labels, Fields string
}

func (s Selection) on(request *rest.Request) *rest.Request {
	if s.Labels != "" {
		request.Param("labelSelector", s.Labels)
	}
	if s.Fields != "" {
		request.Param("fieldSelector", s.Fields)
	}
	return at(request, s.Resource, s.Namespace)
}

// List returns the selected objects, and the resource version that they are current at.
func (c *Client) List(ctx context.Context, s Selection) (objects []*object.Live, version string, err error) {
	version, err = c.pages(ctx, s, "application/json", func(live *object.Live) { objects = append(objects, live.Trimmed()) })
	return objects, version, err
}

// EachMetadata visits the metadata of the selected objects, and holds only a page of them at a time.
func (c *Client) EachMetadata(ctx context.Context, s Selection, visit func(*object.Live)) error {
	_, err := c.pages(ctx, s, "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json", visit)
	return err
}

// pages always asks for a consistent read. A stale one could show an older parent than the one last acted on.
func (c *Client) pages(ctx context.Context, s Selection, accept string, visit func(*object.Live)) (string, error) {
	for token := ""; ; {
		request := s.on(c.rest.Get()).Param("limit", "250").SetHeader("Accept", accept)
		if token != "" {
			request.Param("continue", token)
		}
		var page struct {
			Metadata metav1.ListMeta `json:"metadata"`
			Items    []*object.Live  `json:"items"`
		}
		data, err := c.do(ctx, s.Resource, request)
		if err == nil {
			err = json.Unmarshal(data, &page)
		}
		if err != nil {
			return "", err
		}
		for _, live := range page.Items {
			// The items of a built-in list have no type of their own.
			live.APIVersion, live.Kind = s.Resource.APIVersion(), s.Resource.Kind
			visit(live)
		}
		if token = page.Metadata.Continue; token == "" {
			return page.Metadata.ResourceVersion, nil
		}
	}
}

// Watch streams changes as *object.Live.
func (c *Client) Watch(ctx context.Context, s Selection, options metav1.ListOptions) (watch.Interface, error) {
	request := s.on(c.rest.Get()).Param("watch", "true").Param("allowWatchBookmarks", "true").Param("resourceVersion", options.ResourceVersion)
	if options.TimeoutSeconds != nil {
		request.Param("timeoutSeconds", strconv.FormatInt(*options.TimeoutSeconds, 10))
	}
	body, err := request.Stream(ctx)
	if err != nil {
		return nil, c.explain(s.Resource, err)
	}
	return watch.NewStreamWatcher(&eventDecoder{body, json.NewDecoder(body)}, brokenStream{}), nil
}

type eventDecoder struct {
	body    io.Closer
	decoder *json.Decoder
}

func (d *eventDecoder) Decode() (watch.EventType, runtime.Object, error) {
	var event struct {
		Type   watch.EventType `json:"type"`
		Object object.Live     `json:"object"`
	}
	if err := d.decoder.Decode(&event); err != nil {
		return "", nil, err
	}
	if event.Type != watch.Error {
		return event.Type, event.Object.Trimmed(), nil
	}
	status := &metav1.Status{}
	err := runtime.DefaultUnstructuredConverter.FromUnstructured(event.Object.Unstructured().Object, status)
	return event.Type, status, err
}

func (d *eventDecoder) Close() { _ = d.body.Close() }

type brokenStream struct{}

func (brokenStream) AsObject(err error) runtime.Object {
	return &metav1.Status{Status: metav1.StatusFailure, Message: err.Error()}
}
