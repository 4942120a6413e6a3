// Package offline renders templates with no cluster. Documents stand in for the API server's objects, and a table
// for its discovery; the renderer, the look-up rules and the checks of the output are the manager's own.
package offline

import (
	"context"

	"github.com/jsonnet-controller/jsonnet-controller/internal/crd"
	"github.com/jsonnet-controller/jsonnet-controller/internal/project"
	"github.com/jsonnet-controller/jsonnet-controller/internal/template"
)

// Project is a project with its CRD files rendered.
type Project struct {
	*project.Project
	// CRDs has each definition once, in the order of the watches.
	CRDs []map[string]any
	// Namespace is given to namespaced documents that have none.
	Namespace string
	// Note receives warnings about the documents, and what std.trace prints. It may be nil.
	Note func(string)

	Runner template.Runner
}

// New renders the project's CRD files, and refuses the watches that the manager would.
func New(ctx context.Context, p *project.Project, runner template.Runner) (*Project, error) {
	files := crd.Load(ctx, runner, p.Watches)
	if err := files.Err(); err != nil {
		return nil, err
	}
	result := &Project{Project: p, CRDs: files.Definitions(), Namespace: "default", Runner: runner}
	return result, p.Check(result.Kinds().Resolve)
}

// Kinds returns the built-in kinds and the project's own.
func (p *Project) Kinds() *Kinds { return NewKinds(p.CRDs) }

func (p *Project) note(text string) {
	if p.Note != nil {
		p.Note(text)
	}
}
