// Package offline renders templates with no cluster. Documents stand in for the API server's objects, and a table
// for its discovery; the renderer, the look-up rules and the checks of the output are the manager's own.
package offline

import (
	"context"
	"slices"

	"github.com/jsonnet-controller/jsonnet-controller/internal/project"
	"github.com/jsonnet-controller/jsonnet-controller/internal/source"
	"github.com/jsonnet-controller/jsonnet-controller/internal/template"
)

// Project is a project with its CRD files rendered.
type Project struct {
	*project.Project
	// CRDs has each directory's definitions once, in the order of the watches.
	CRDs []map[string]any
	// Namespace is given to namespaced documents that have none.
	Namespace string
	// Note receives warnings about the documents, and what std.trace prints. It may be nil.
	Note func(string)

	Runner template.Runner
}

// New renders the project's CRD files.
func New(ctx context.Context, p *project.Project, runner template.Runner) (*Project, error) {
	result := &Project{Project: p, Namespace: "default", Runner: runner}
	var seen []*source.Directory
	for _, w := range p.Watches {
		if slices.Contains(seen, w.Templates) {
			continue
		}
		seen = append(seen, w.Templates)
		crds, err := template.CRDs(ctx, runner, w.Templates)
		if err != nil {
			return nil, err
		}
		result.CRDs = append(result.CRDs, crds...)
	}
	return result, nil
}

// Kinds returns the built-in kinds and the project's own.
func (p *Project) Kinds() *Kinds { return NewKinds(p.CRDs) }

func (p *Project) note(text string) {
	if p.Note != nil {
		p.Note(text)
	}
}
