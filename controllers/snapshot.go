package controllers

import (
	"errors"
	"fmt"
	"slices"

	"github.com/jsonnet-controller/jsonnet-controller/internal/crd"
	"github.com/jsonnet-controller/jsonnet-controller/internal/kinds"
	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
	"github.com/jsonnet-controller/jsonnet-controller/internal/project"
	"github.com/jsonnet-controller/jsonnet-controller/internal/source"
	"github.com/jsonnet-controller/jsonnet-controller/pkg/watches"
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
	schemas   crd.Schemas
	// fault fails every render: without its CRD file's defaults, a template could drop children.
	fault error
	// digest changes with any of the above, but for the schemas of kinds that the watch has no part in.
	digest string
}

func (d delivery) edition(w watches.Watch) *edition {
	definitions := d.crds.Definitions()
	e := &edition{templates: d.templates, schemas: crd.SchemasOf(definitions)}
	if err := d.crds.Of(d.templates.Path).Err; err != nil {
		// A render's error is masked in place, so passes must not share one.
		e.fault = errors.New(err.Error())
	}
	read := slices.DeleteFunc(definitions, func(definition map[string]any) bool {
		return !slices.ContainsFunc(kinds.FromCRD(definition), func(r kinds.Resource) bool { return r.Is(w.Resource) || r.In(w.Reads) })
	})
	e.digest = object.Hash(d.templates.Digest, fmt.Sprint(read, e.fault))
	return e
}
