package crd

import (
	"context"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/jsonnet-controller/jsonnet-controller/internal/engine"
	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
	"github.com/jsonnet-controller/jsonnet-controller/internal/source"
	"github.com/jsonnet-controller/jsonnet-controller/internal/template"
)

// read returns the definitions in a directory's CRD file, without the fields that a server adds.
func read(ctx context.Context, runner template.Runner, d *source.Directory) ([]map[string]any, error) {
	crds, err := documents(ctx, runner, d)
	if err != nil {
		return nil, err
	}
	if len(crds) == 0 {
		return nil, fmt.Errorf("%s holds no CustomResourceDefinition; add one, or remove the file", d.CRD)
	}
	for _, crd := range crds {
		u := unstructured.Unstructured{Object: crd}
		if u.GetKind() != "CustomResourceDefinition" || u.GetAPIVersion() != "apiextensions.k8s.io/v1" || u.GetName() == "" {
			return nil, fmt.Errorf("%s holds a %s of %s; it may only hold named CustomResourceDefinitions of apiextensions.k8s.io/v1", d.CRD, u.GetKind(), u.GetAPIVersion())
		}
		clean := unstructured.Unstructured{Object: map[string]any{}}
		clean.SetName(u.GetName())
		if labels := u.GetLabels(); len(labels) > 0 {
			clean.SetLabels(labels)
		}
		annotations := u.GetAnnotations()
		delete(annotations, object.LastApplied)
		if delete(annotations, object.Digest); len(annotations) > 0 {
			clean.SetAnnotations(annotations)
		}
		crd["metadata"] = clean.Object["metadata"]
		delete(crd, "status")
	}
	return crds, nil
}

func documents(ctx context.Context, runner template.Runner, d *source.Directory) ([]map[string]any, error) {
	if file := d.Program.Files[d.CRD]; !strings.HasSuffix(d.CRD, ".jsonnet") {
		if file.Error != "" {
			return nil, fmt.Errorf("%s", file.Error)
		}
		crds, err := source.Documents(file.Content)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", d.CRD, err)
		}
		return crds, nil
	}
	result, err := runner.Run(ctx, engine.Job{Program: d.Program, File: d.CRD})
	if err != nil {
		return nil, err
	}
	crds := make([]map[string]any, len(result.Objects))
	for i, item := range result.Objects {
		if err := kjson.Unmarshal(item.JSON, &crds[i]); err != nil {
			return nil, fmt.Errorf("%s: %w", d.CRD, err)
		}
	}
	return crds, nil
}
