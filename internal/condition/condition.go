// Package condition parses and judges what the wait command and the wait-for annotation wait for. It does no I/O:
// objects come from the caller's Reader.
package condition

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/google/shlex"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/jsonnet-controller/jsonnet-controller/internal/kinds"
)

// The resources that the built-in modes read, as a Query spells them.
const (
	Pods     = "v1/Pod"
	Jobs     = "jobs.batch"
	Services = "v1/Service"
)

// Modes lists the built-in modes, for messages.
const Modes = "pod, pod-we, pod-wr, job, job-we, job-wr, service"

// Tolerance is what a pod or job mode makes of failures. Its values are the modes' suffixes.
type Tolerance string

const (
	// Strict accepts no failure.
	Strict Tolerance = ""
	// WithErrors counts a failure as done.
	WithErrors Tolerance = "-we"
	// WithReady counts a failure as done, provided that something succeeded.
	WithReady Tolerance = "-wr"
)

// Condition is a state that some objects should reach.
type Condition struct {
	// Namespace is empty if the expression names none.
	Namespace     string
	AllNamespaces bool

	// mode is "pod", "job", "service" or, for any other resource, the user's spelling of it.
	mode          string
	tolerance     Tolerance
	names         []string
	labelSelector string
	fieldSelector string
}

// Flags are the options of an expression.
type Flags struct {
	Namespace     string
	AllNamespaces bool
	LabelSelector string
	FieldSelector string
}

// Bind adds the flags to a set, under kubectl's names.
func (f *Flags) Bind(set *pflag.FlagSet) {
	set.StringVarP(&f.Namespace, "namespace", "n", "", "The namespace (default the kubeconfig's)")
	set.BoolVarP(&f.AllNamespaces, "all-namespaces", "A", false, "Look in every namespace")
	set.StringVarP(&f.LabelSelector, "selector", "l", "", "Label selector, such as app=web or 'tier in (a,b)'")
	set.StringVar(&f.FieldSelector, "field-selector", "", "Field selector, such as spec.nodeName=node-1")
}

// Parse reads the words of a wait command from one shell-quoted string, such as "pod -l app=web -n shop".
func Parse(expression string) (Condition, error) {
	words, err := shlex.Split(expression)
	if err != nil {
		return Condition{}, errors.New("a quote or an escape is left open")
	}
	var flags Flags
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	set.SetOutput(io.Discard)
	flags.Bind(set)
	if err := set.Parse(words); err != nil {
		return Condition{}, fmt.Errorf("%w; the flags are -l, -n, -A and --field-selector", err)
	}
	return New(set.Args(), flags)
}

// New builds a condition from a mode, any names after it, and parsed flags.
func New(words []string, flags Flags) (Condition, error) {
	if len(words) == 0 || words[0] == "" {
		return Condition{}, fmt.Errorf(`nothing to wait for: give a mode (%s, or any resource) and a name or selector, as in "job migrate"`, Modes)
	}
	if resource, name, ok := kinds.CutName(words[0]); ok {
		words = append([]string{resource, name}, words[1:]...)
	}
	c := Condition{
		AllNamespaces: flags.AllNamespaces,
		names:         slices.Clone(words[1:]),
		labelSelector: strings.TrimSpace(flags.LabelSelector),
		fieldSelector: strings.TrimSpace(flags.FieldSelector),
	}
	if !c.AllNamespaces {
		c.Namespace = flags.Namespace
	}
	var err error
	if c.mode, c.tolerance, err = parseMode(words[0]); err != nil {
		return Condition{}, err
	}
	if err := c.validate(); err != nil {
		return Condition{}, err
	}
	return c, nil
}

var resourcePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9./-]*$`)

func parseMode(word string) (string, Tolerance, error) {
	lower := strings.ToLower(word)
	switch lower {
	case "pod", "pods", "po":
		return "pod", Strict, nil
	case "job", "jobs":
		return "job", Strict, nil
	case "service", "services", "svc":
		return "service", Strict, nil
	case "pod-we", "pod-wr", "job-we", "job-wr":
		return lower[:3], Tolerance(lower[3:]), nil
	}
	base, suffix, _ := strings.Cut(lower, "-")
	mistyped := suffix == "we" || suffix == "wr" || len(suffix) <= 2 && (base == "pod" || base == "job")
	if mistyped || !resourcePattern.MatchString(word) {
		return "", Strict, fmt.Errorf("unknown mode %q: use %s, or the name of a resource", word, Modes)
	}
	return word, Strict, nil
}

func (c Condition) validate() error {
	selects := c.labelSelector != "" || c.fieldSelector != ""
	switch {
	case len(c.names) == 0 && !selects && c.Namespace == "" && !c.AllNamespaces:
		return fmt.Errorf("%s needs a name or a selector, such as -l app=web", c.mode)
	case len(c.names) > 0 && selects:
		return fmt.Errorf("give either a name (%q) or a selector, not both; quote a selector that has spaces", c.names[0])
	case len(c.names) > 0 && c.AllNamespaces:
		return errors.New("a name cannot be looked up in all namespaces: use -n, or a selector")
	case c.Namespace != "" && len(validation.IsDNS1123Label(c.Namespace)) > 0:
		return fmt.Errorf("%q is not a valid namespace", c.Namespace)
	}
	for _, name := range c.names {
		if name == "" || len(content.IsPathSegmentName(name)) > 0 || c.Resource() != c.mode && len(validation.IsDNS1123Subdomain(name)) > 0 {
			return fmt.Errorf("%q is not a valid name for a %s; a selector goes after -l", name, c.mode)
		}
	}
	if _, err := labels.Parse(c.labelSelector); err != nil {
		return fmt.Errorf("invalid label selector %q: %w", c.labelSelector, err)
	}
	if _, err := fields.ParseSelector(c.fieldSelector); err != nil {
		return fmt.Errorf("invalid field selector %q: %w", c.fieldSelector, err)
	}
	return nil
}

// Tolerating turns a plain pod, job or service mode into a tolerant one, and leaves any other as it is.
func (c Condition) Tolerating(tolerance Tolerance) Condition {
	if c.tolerance == Strict && c.Resource() != c.mode {
		c.tolerance = tolerance
	}
	return c
}

// Mode returns the mode without its -we or -wr.
func (c Condition) Mode() string { return c.mode }

// Resource returns the resource that the names or selectors pick from.
func (c Condition) Resource() string {
	switch c.mode {
	case "pod":
		return Pods
	case "job":
		return Jobs
	case "service":
		return Services
	}
	return c.mode
}

// Resources returns every resource that judging reads.
func (c Condition) Resources() []string {
	if c.mode == "service" {
		return []string{Services, Pods}
	}
	return []string{c.Resource()}
}

// String returns the expression in a form that Parse reads.
func (c Condition) String() string {
	words := []string{c.mode}
	if c.mode != "service" {
		words[0] += string(c.tolerance)
	}
	words = append(words, c.names...)
	for _, flag := range [][2]string{{"-l", c.labelSelector}, {"--field-selector", c.fieldSelector}, {"-n", c.Namespace}} {
		if flag[1] != "" {
			words = append(words, flag[:]...)
		}
	}
	if c.AllNamespaces {
		words = append(words, "-A")
	}
	for i, word := range words {
		if strings.ContainsAny(word, " \t\r\n\"'\\#()") {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}
