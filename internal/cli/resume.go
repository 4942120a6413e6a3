package cli

import (
	"github.com/spf13/cobra"

	"github.com/jsonnet-controller/jsonnet-controller/internal/parents"
)

func newResume() *cobra.Command {
	return onOneParent(parents.Parent.Resume, "resumed", &cobra.Command{
		Use:     "resume RESOURCE/NAME",
		Short:   "Undo suspend",
		Long:    "Undo suspend. The manager then catches up with whatever changed in the meantime.",
		Example: "  jsonnet-controller resume webapp/hello -n shop",
	})
}
