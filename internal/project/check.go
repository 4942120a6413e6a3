package project

import (
	"errors"
	"fmt"
	"slices"

	"github.com/jsonnet-controller/jsonnet-controller/internal/kinds"
)

// Check finds what only shows once resource names are resolved. A resource that is not served is no error.
func (p *Project) Check(resolve func(name string) (kinds.Resource, error)) (all error) {
	for _, w := range p.Watches {
		report := func(err error) { all = errors.Join(all, fmt.Errorf("%s:%d: %w", p.path, w.Line, err)) }
		for _, name := range slices.Concat([]string{w.Resource}, w.Children, w.Reads) {
			if _, err := resolve(name); errors.As(err, new(*kinds.AmbiguousError)) {
				report(err)
			}
		}
		if resource, err := resolve(w.Resource); err == nil {
			if err := p.Clash(w, resource); err != nil {
				report(err)
			}
		}
	}
	return all
}

// Clash catches a watch that repeats an earlier one of its resource under another spelling.
func (p *Project) Clash(w Watch, resource kinds.Resource) error {
	for _, other := range p.Watching(resource) {
		switch {
		case other.ID() == w.ID():
			return nil
		case other.Name == w.Name:
			return fmt.Errorf(`%s is also watched as %q; give each watch its own "name"`, resource, other.Resource)
		case other.WritesStatus() && w.WritesStatus():
			return fmt.Errorf(`the watch %s already writes the status of %s; set "status": false on one`, other.Name, resource)
		}
	}
	return nil
}
