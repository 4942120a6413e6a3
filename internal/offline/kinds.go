package offline

import (
	_ "embed"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/jsonnet-controller/jsonnet-controller/internal/kinds"
)

//go:embed builtin.txt
var builtinTable string

// Builtin returns what an API server serves before any CRD is installed.
func Builtin() []kinds.Resource {
	var all []kinds.Resource
	for line := range strings.Lines(builtinTable) {
		if strings.HasPrefix(line, "#") {
			continue
		}
		columns := strings.Fields(line)
		kind := schema.FromAPIVersionAndKind(columns[0], columns[1])
		all = append(all, kinds.Resource{
			Group: kind.Group, Version: kind.Version, Kind: kind.Kind,
			Plural: columns[2], Singular: strings.ToLower(kind.Kind), Short: append([]string(nil), columns[4:]...),
			Namespaced: columns[3][0] == 'n', HasStatus: columns[3][1] == 's', Watchable: columns[3][2] == 'w',
		})
	}
	return all
}

// Kinds stands in for discovery. A custom kind whose CRD it was not given is taken to be namespaced and to have a
// regular plural.
type Kinds struct {
	// known has the built-in kinds and those of CRDs. Named also has the assumed kinds of documents.
	known, named *kinds.Set
	resources    []kinds.Resource
	// builtin has the groups that no CRD can add to.
	builtin map[string]bool
}

// NewKinds returns the built-in kinds together with those that the CRDs define.
func NewKinds(crds []map[string]any) *Kinds {
	k := &Kinds{builtin: map[string]bool{}}
	all := Builtin()
	for _, r := range all {
		k.builtin[r.Group] = true
	}
	for _, crd := range crds {
		all = append(all, kinds.FromCRD(crd)...)
	}
	k.resources, k.known = all, kinds.NewSet(all)
	k.named = k.known
	return k
}

// assume lets Resolve find a kind that has no CRD here.
func (k *Kinds) assume(r kinds.Resource) {
	k.resources = append(k.resources, r)
	k.named = kinds.NewSet(k.resources)
}

var (
	kindName    = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9-]*$`)
	versionName = regexp.MustCompile(`^[a-z0-9-]*$`)
)

// Kind finds a kind at one version. It fails where no cluster would serve it: at a version that a known kind does
// not have, or as a misspelt built-in kind.
func (k *Kinds) Kind(kind schema.GroupKind, version string) (kinds.Resource, error) {
	r, err := k.known.Kind(kind, version)
	if err == nil {
		return r, nil
	}
	if twin, missing := k.known.Resolve(kind.String()); missing == nil && twin.Group == kind.Group && twin.Kind != kind.Kind {
		return r, fmt.Errorf("kind %s %w; did you mean %s?", kind, kinds.ErrNotServed, twin.Kind)
	}
	if !kindName.MatchString(kind.Kind) || !versionName.MatchString(version) || len(validation.IsDNS1123Subdomain(kind.Group)) > 0 || k.Knows(kind) || !strings.Contains(kind.Group, ".") {
		return r, err
	}
	// client-go also knows the kinds that are newer than the table, or behind a feature gate.
	if k.builtin[kind.Group] && !scheme.Scheme.Recognizes(kind.WithVersion(version)) {
		return r, err
	}
	return assumed(kind.WithVersion(version)), nil
}

// Knows reports whether Kind's answer is a fact, and not an assumption.
func (k *Kinds) Knows(kind schema.GroupKind) bool {
	_, err := k.known.Kind(kind, "")
	return err == nil
}

// Resolve finds a resource by any spelling. An unknown one needs its group in the name, and has no Kind unless the
// name is GROUP/VERSION/KIND.
func (k *Kinds) Resolve(name string) (kinds.Resource, error) {
	r, err := k.named.Resolve(name)
	if !errors.Is(err, kinds.ErrNotServed) {
		return r, err
	}
	if at := strings.LastIndex(name, "/"); at >= 0 {
		kind := schema.FromAPIVersionAndKind(strings.ToLower(name[:at]), name[at+1:])
		return k.Kind(kind.GroupKind(), kind.Version)
	}
	guess := named(name)
	// "deployments.v2.apps" is a version that a built-in group lacks, and not a group "v2.apps".
	if version, rest, _ := strings.Cut(guess.Group, "."); kinds.IsVersion(version) && k.builtin[rest] {
		return r, err
	}
	if strings.Contains(guess.Group, ".") && !k.builtin[guess.Group] {
		return guess, nil
	}
	return r, err
}

func assumed(kind schema.GroupVersionKind) kinds.Resource {
	singular := strings.ToLower(kind.Kind)
	return kinds.Resource{Group: kind.Group, Version: kind.Version, Kind: kind.Kind,
		Plural: Plural(singular), Singular: singular, Namespaced: true, Watchable: true}
}

// named makes the most of "widgets", "widgets.example.com" or "widget.v1.example.com".
func named(name string) kinds.Resource {
	word, group, _ := strings.Cut(strings.ToLower(name), ".")
	r := kinds.Resource{Group: group, Plural: word, Namespaced: true, Watchable: true}
	if version, rest, _ := strings.Cut(group, "."); kinds.IsVersion(version) && strings.Contains(rest, ".") {
		r.Version, r.Group = version, rest
	}
	// "databases" could come from "database" or "databas", so it answers to both.
	r.Short = slices.DeleteFunc([]string{strings.TrimSuffix(word, "s"), strings.TrimSuffix(word, "es"), strings.TrimSuffix(word, "ies") + "y"},
		func(singular string) bool { return Plural(singular) != word })
	if len(r.Short) == 0 {
		r.Singular, r.Plural = word, Plural(word)
	}
	return r
}

// Plural returns the regular English plural of a lower-case word, as controller.libsonnet's crd() does.
func Plural(word string) string {
	stem, endsInY := strings.CutSuffix(word, "y")
	switch {
	case slices.ContainsFunc([]string{"s", "x", "z", "ch", "sh"}, func(ending string) bool { return strings.HasSuffix(word, ending) }):
		return word + "es"
	case endsInY && stem != "" && !strings.ContainsAny(stem[len(stem)-1:], "aeiou"):
		return stem + "ies"
	}
	return word + "s"
}
