package controllers

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/jsonnet-controller/jsonnet-controller/internal/cluster"
	"github.com/jsonnet-controller/jsonnet-controller/internal/engine"
	"github.com/jsonnet-controller/jsonnet-controller/internal/kinds"
	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
	"github.com/jsonnet-controller/jsonnet-controller/internal/plan"
	"github.com/jsonnet-controller/jsonnet-controller/internal/source"
	"github.com/jsonnet-controller/jsonnet-controller/internal/template"
)

// installCRDs applies the directory's CRDs unless that is done. A failure does not stop the watch: someone else
// may install them.
func (r *runner) installCRDs(ctx context.Context, d *source.Directory) {
	if !r.options.InstallCRDs || r.installed == d.Digest {
		return
	}
	crds, err := template.CRDs(ctx, r.pool, d)
	for _, crd := range crds {
		err = errors.Join(err, r.installCRD(ctx, crd))
	}
	if _, broken := errors.AsType[*engine.Error](err); err == nil || broken {
		r.installed = d.Digest
	}
	if err != nil && ctx.Err() == nil && err.Error() != r.crdProblem {
		r.log.Error(err, "Cannot install the CRD; fix that, or install it yourself and pass --install-crds=false")
	}
	r.crdProblem = fmt.Sprint(err)
}

func (r *runner) installCRD(ctx context.Context, crd map[string]any) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	u := &unstructured.Unstructured{Object: crd}
	data, _ := json.Marshal(crd)
	digest := object.Hash(string(data))
	live, err := r.client.Get(ctx, cluster.CRDs(), "", u.GetName())
	if err != nil || live != nil && live.Annotations[object.Digest] == digest && plan.Covers(template.CRDManager, crd, live) {
		return err
	}
	if err := unstructured.SetNestedField(crd, digest, "metadata", "annotations", object.Digest); err != nil {
		return err
	}
	if _, err := r.client.Apply(ctx, cluster.CRDs(), object.Ref{Name: u.GetName()}, crd, cluster.Write{Manager: template.CRDManager}); err != nil {
		return err
	}
	r.log.Info("Installed the CRD", "crd", u.GetName())
	if live != nil {
		r.rereads = 3
	}
	// Discovery follows in a moment. Waiting spares the user an error that mends itself; if it persists, the watch
	// reports it.
	_ = wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, 5*time.Second, true, func(ctx context.Context) (bool, error) {
		err := r.client.Refresh(ctx, 0)
		for _, want := range kinds.FromCRD(crd) {
			if have, missing := r.client.Kind(ctx, want.GroupKind(), want.Version); missing != nil || have.HasStatus != want.HasStatus {
				return false, nil
			}
		}
		return true, err
	})
	return nil
}

// rereadParents picks up the defaults of a CRD that was just changed. It is repeated, since the API server takes a
// moment to switch to the new schema.
func (r *runner) rereadParents(ctx context.Context, rec *reconciler) {
	if r.rereads == 0 {
		return
	}
	for _, store := range rec.parents {
		changed, err := store.Reread(ctx, r.client)
		if err != nil {
			return
		}
		for _, parent := range changed {
			rec.wake(keyOf(parent))
		}
	}
	r.rereads--
}
