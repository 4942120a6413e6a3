package controllers

import (
	"errors"
	"fmt"

	"github.com/jsonnet-controller/jsonnet-controller/internal/crd"
	"github.com/jsonnet-controller/jsonnet-controller/internal/kinds"
	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
	"github.com/jsonnet-controller/jsonnet-controller/internal/project"
	"github.com/jsonnet-controller/jsonnet-controller/internal/source"
)

// snapshot is one reading of the user's files, with the CRD files rendered.
type snapshot struct {
	*project.Project
	crds crd.Files
}

// delivery is one watch's share of a snapshot.
type delivery struct {
	templates *source.Directory
	crds      crd.Files
}

// edition is what a pass renders with. A template may count on the defaults of the CRD that was saved with it, and
// nothing tells when the API server and the cache have caught up with that. So the two change together, and the
// pass fills the defaults in itself.
type edition struct {
	templates *source.Directory
	// schema is nil unless a CRD file defines the parents.
	schema crd.Schema
	// fault fails every render: without its CRD file's defaults, a template could drop children.
	fault error
	// digest changes with any of the above.
	digest string
}

func (d delivery) edition(r kinds.Resource) *edition {
	e := &edition{templates: d.templates, schema: crd.SchemaOf(d.crds.Definitions(), r.GroupKind().WithVersion(r.Version))}
	if err := d.crds.Of(d.templates.Path).Err; err != nil {
		// A render's error is masked in place, so passes must not share one.
		e.fault = errors.New(err.Error())
	}
	e.digest = object.Hash(d.templates.Digest, fmt.Sprint(e.schema, e.fault))
	return e
}
