package controllers

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/jsonnet-controller/jsonnet-controller/internal/cluster"
	"github.com/jsonnet-controller/jsonnet-controller/internal/crd"
	"github.com/jsonnet-controller/jsonnet-controller/internal/kinds"
	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
	"github.com/jsonnet-controller/jsonnet-controller/internal/plan"
)

// installCRDs applies the directory's CRDs unless that is done. A failure does not stop the watch: someone else
// may install them.
func (r *runner) installCRDs(ctx context.Context) {
	f := r.latest.crds.Of(r.watch.Directory)
	if r.installed.Same(f) {
		return
	}
	err, advice := f.Err, "The CRD file is broken, so no parent of this watch is rendered"
	if err == nil && r.options.InstallCRDs {
		advice = "Cannot install the CRD; fix that, or install it yourself and pass --install-crds=false"
		for _, definition := range f.Definitions {
			err = errors.Join(err, r.installCRD(ctx, definition))
		}
	}
	if err == nil || f.Err != nil {
		r.installed = f
	}
	if err != nil && ctx.Err() == nil && err.Error() != r.crdProblem {
		r.log.Error(err, advice)
	}
	r.crdProblem = fmt.Sprint(err)
}

// tryCRDs returns the API server's objections to a file's content. Any other failure is left to installCRDs.
func (s *supervisor) tryCRDs(ctx context.Context, f crd.File) (all error) {
	if !s.options.InstallCRDs {
		return nil
	}
	for _, definition := range f.Definitions {
		// An undeclared field answers 500.
		if _, err := s.applyCRD(ctx, definition, true); apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || err != nil && strings.Contains(err.Error(), "typed patch object") {
			all = errors.Join(all, fmt.Errorf("%s: %w", f.Name, err))
		}
	}
	return all
}

// applyCRD reports whether there was anything to apply.
func (s *supervisor) applyCRD(ctx context.Context, definition map[string]any, dryRun bool) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	data, _ := json.Marshal(definition)
	digest, name := object.Hash(string(data)), crd.NameOf(definition)
	live, err := s.client.Get(ctx, cluster.CRDs(), "", name)
	if err != nil || live != nil && live.Annotations[object.Digest] == digest && plan.Covers(crd.Manager, definition, live) {
		return false, err
	}
	marked := runtime.DeepCopyJSON(definition)
	if err := unstructured.SetNestedField(marked, digest, "metadata", "annotations", object.Digest); err != nil {
		return false, err
	}
	_, err = s.client.Apply(ctx, cluster.CRDs(), object.Ref{Name: name}, marked, cluster.Write{Manager: crd.Manager, DryRun: dryRun})
	return err == nil, err
}

func (r *runner) installCRD(ctx context.Context, definition map[string]any) error {
	if applied, err := r.applyCRD(ctx, definition, false); !applied {
		return err
	}
	r.log.Info("Installed the CRD", "crd", crd.NameOf(definition))
	// Discovery follows in a moment. Waiting spares the user an error that mends itself; if it persists, the watch
	// reports it.
	_ = wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, 5*time.Second, true, func(ctx context.Context) (bool, error) {
		err := r.client.Refresh(ctx, 0)
		for _, want := range kinds.FromCRD(definition) {
			if have, missing := r.client.Kind(ctx, want.GroupKind(), want.Version); missing != nil || have.HasStatus != want.HasStatus {
				return false, nil
			}
		}
		return true, err
	})
	return nil
}
