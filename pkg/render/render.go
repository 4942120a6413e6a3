// Package render renders the templates of a watches file with no cluster, as `jsonnet-controller render` does.
//
// Templates run in short-lived copies of the calling program, so that a runaway can be killed. Importing this
// package is all that the program has to do for that: a copy never reaches main.
package render

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/jsonnet-controller/jsonnet-controller/internal/engine"
	"github.com/jsonnet-controller/jsonnet-controller/internal/offline"
	"github.com/jsonnet-controller/jsonnet-controller/internal/project"
)

// Result is what one watch's manifest.jsonnet yields for one parent.
type Result struct {
	// Watch is the watch's name.
	Watch string
	// Parent has its CRD's defaults applied.
	Parent *unstructured.Unstructured
	// Children are in the order of applying, and have none of the controller's marks.
	Children []*unstructured.Unstructured
	// Pending holds the messages of pending().
	Pending []string
}

// Documents renders each object in a YAML or JSON stream that a watch in watchesFile selects. Look-ups see every
// object in the stream. It is an error if none is selected.
func Documents(ctx context.Context, watchesFile string, stream []byte) ([]Result, error) {
	loaded, err := project.Load(watchesFile, "")
	if err != nil {
		return nil, err
	}
	pool := engine.NewPool(0, 0)
	defer pool.Close()
	p, err := offline.New(ctx, loaded, pool)
	if err != nil {
		return nil, err
	}
	parents, err := p.Parents(stream, p.Watches)
	if err != nil {
		return nil, err
	}
	results := make([]Result, len(parents))
	for i, parent := range parents {
		manifest, err := parent.Manifest(ctx)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", parent.Ref(), err)
		}
		results[i] = Result{Watch: parent.Watch.Name, Parent: parent.Unstructured(), Pending: manifest.Pending}
		for _, c := range manifest.Children {
			results[i].Children = append(results[i].Children, &unstructured.Unstructured{Object: c.Content})
		}
	}
	return results, nil
}
