package cli

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/jsonnet-controller/jsonnet-controller/internal/engine"
	"github.com/jsonnet-controller/jsonnet-controller/internal/offline"
	"github.com/jsonnet-controller/jsonnet-controller/internal/project"
)

// withTemplates loads the project, and calls use while there are workers to render it.
func (p *projectFlags) withTemplates(cmd *cobra.Command, use func(context.Context, *offline.Project) error) error {
	loaded, err := project.Load(p.watches, p.name())
	if err != nil {
		return err
	}
	warnings := sets.New[string]()
	for _, w := range loaded.Watches {
		warnings.Insert(w.Templates.Warnings...)
	}
	for _, warning := range sets.List(warnings) {
		cmd.PrintErrln("Warning:", warning)
	}
	pool := engine.NewPool(p.renderTimeout, p.renderMemory.Value())
	defer pool.Close()
	templates, err := offline.New(cmd.Context(), loaded, pool)
	if err != nil {
		return err
	}
	templates.Note = func(text string) { cmd.PrintErrln(text) }
	return use(cmd.Context(), templates)
}

// usage replaces cobra's "accepts 1 arg(s), received 0" by what to type.
func usage(check cobra.PositionalArgs) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if check(cmd, args) != nil {
			return fmt.Errorf("usage: %s\nFor example:\n%s", cmd.UseLine(), cmd.Example)
		}
		return nil
	}
}

// relative shortens a path that is below the working directory.
func relative(path string) string {
	if here, err := os.Getwd(); err == nil {
		if short, err := filepath.Rel(here, path); err == nil && filepath.IsLocal(short) {
			return short
		}
	}
	return path
}

func count(n int, noun string) string {
	if n != 1 {
		noun = offline.Plural(noun)
	}
	return fmt.Sprintf("%d %s", n, noun)
}
