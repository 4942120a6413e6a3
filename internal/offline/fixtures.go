package offline

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/jsonnet-controller/jsonnet-controller/internal/project"
	"github.com/jsonnet-controller/jsonnet-controller/internal/source"
)

// Fixture is a file of documents in a directory's tests folder.
type Fixture struct {
	// Path is absolute.
	Path string
	// Watches are those that use the directory.
	Watches []project.Watch
}

const expectedSuffix = ".expected.yaml"

// Expected returns the path of the file that holds what the fixture should render.
func (f Fixture) Expected() string {
	return strings.TrimSuffix(f.Path, filepath.Ext(f.Path)) + expectedSuffix
}

// Fixtures lists every directory's fixtures, in the order of the watches and then by name.
func (p *Project) Fixtures() ([]Fixture, error) {
	var all []Fixture
	for i, w := range p.Watches {
		elsewhere := func(other project.Watch) bool { return other.Directory != w.Directory }
		if slices.IndexFunc(p.Watches, func(other project.Watch) bool { return !elsewhere(other) }) < i {
			continue
		}
		dir, sharing := filepath.Join(w.Directory, "tests"), slices.DeleteFunc(slices.Clone(p.Watches), elsewhere)
		entries, err := os.ReadDir(dir)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		byExpected := map[string]string{}
		for _, entry := range entries {
			if !isFixture(entry.Name()) || entry.IsDir() {
				continue
			}
			f := Fixture{Path: filepath.Join(dir, entry.Name()), Watches: sharing}
			if twin := byExpected[f.Expected()]; twin != "" {
				return nil, fmt.Errorf("%s and %s would share %s; rename one", twin, f.Path, filepath.Base(f.Expected()))
			}
			all, byExpected[f.Expected()] = append(all, f), f.Path
		}
		for _, entry := range entries {
			if path := filepath.Join(dir, entry.Name()); strings.HasSuffix(path, expectedSuffix) && byExpected[path] == "" {
				p.note(fmt.Sprintf("warning: %s has no fixture beside it, and tests nothing", path))
			}
		}
	}
	return all, nil
}

func isFixture(name string) bool {
	extension := filepath.Ext(name)
	return slices.Contains([]string{".yaml", ".yml", ".json"}, extension) && !strings.HasPrefix(name, ".") &&
		!strings.HasSuffix(strings.TrimSuffix(name, extension), ".expected")
}

// RenderFixture renders each of a fixture's parents. Its error is about the fixture, and leaves out the path; a
// template's failure is in Rendered.Err.
func (p *Project) RenderFixture(ctx context.Context, f Fixture) ([]Rendered, error) {
	data, err := new(source.Disk).ReadFile(f.Path, source.MaxInput)
	if err != nil {
		return nil, err
	}
	parents, err := p.Parents(data, f.Watches)
	rendered := make([]Rendered, len(parents))
	for i, parent := range parents {
		if rendered[i] = parent.Render(ctx); ctx.Err() != nil {
			return nil, fmt.Errorf("interrupted: %w", ctx.Err())
		}
	}
	return rendered, err
}

// Parents reads a stream of documents, and returns those that the watches select. Look-ups see them all.
func (p *Project) Parents(stream []byte, watches []project.Watch) ([]Parent, error) {
	documents, err := source.Documents(stream)
	if err != nil {
		return nil, err
	}
	c, err := p.Cluster(documents)
	if err != nil {
		return nil, err
	}
	return c.Parents(watches...)
}
