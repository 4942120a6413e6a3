package cli

import (
	"cmp"
	"errors"
	"os"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/jsonnet-controller/jsonnet-controller/internal/engine"
	"github.com/jsonnet-controller/jsonnet-controller/pkg/watches"
)

// projectFlags say where the watches are and how they are rendered.
type projectFlags struct {
	watches        string
	controllerName string
	renderTimeout  time.Duration
	renderMemory   memoryFlag
}

// bind adds --watches and --controller-name.
func (p *projectFlags) bind(flags *pflag.FlagSet) {
	flags.StringVar(&p.watches, "watches", "watches.json", "Path to the watches file")
	flags.StringVar(&p.controllerName, "controller-name", "", "The name of watches that have none (default $CONTROLLER_NAME, then "+watches.DefaultName+")")
}

// bindLimits adds --render-timeout and --render-memory.
func (p *projectFlags) bindLimits(flags *pflag.FlagSet) {
	p.renderMemory.Quantity = *resource.NewQuantity(engine.DefaultMemory, resource.BinarySI)
	flags.DurationVar(&p.renderTimeout, "render-timeout", engine.DefaultTimeout, "Kill a render that takes longer")
	flags.Var(&p.renderMemory, "render-memory", "Kill a render that uses more memory")
}

func (p *projectFlags) name() string {
	return cmp.Or(p.controllerName, os.Getenv("CONTROLLER_NAME"), watches.DefaultName)
}

// memoryFlag refuses a bare number of bytes that was surely meant as megabytes.
type memoryFlag struct{ resource.Quantity }

func (*memoryFlag) Type() string { return "size" }

func (m *memoryFlag) Set(text string) error {
	// Kubernetes writes 512Mi, and people also write 512MiB.
	quantity, err := resource.ParseQuantity(strings.TrimSuffix(text, "B"))
	if err != nil || quantity.Value() < 16<<20 {
		return errors.New("write a size of at least 16Mi, such as 512Mi or 1Gi")
	}
	m.Quantity = quantity
	return nil
}
