// Package kinds turns the names that people give resources into what an API server serves. It does no I/O.
package kinds

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Resource is one version of one kind.
type Resource struct {
	Group, Version, Kind string
	Plural, Singular     string
	Short                []string
	Namespaced           bool
	// HasStatus says that there is a status subresource.
	HasStatus bool
	// Watchable is false for views such as metrics.k8s.io's, whose names shadow real resources.
	Watchable bool
}

// GroupKind is the identity of the resource across versions.
func (r Resource) GroupKind() schema.GroupKind { return schema.GroupKind{Group: r.Group, Kind: r.Kind} }

// APIVersion is the value of an object's apiVersion.
func (r Resource) APIVersion() string {
	return schema.GroupVersion{Group: r.Group, Version: r.Version}.String()
}

// String returns a name that Resolve cannot take for another resource.
func (r Resource) String() string {
	if r.Group == "" {
		return r.Version + "/" + r.Kind
	}
	return r.Plural + "." + r.Group
}

// ErrNotServed is wrapped by errors about a resource that a Set does not have.
var ErrNotServed = errors.New("is not served")

// AmbiguousError is a name that fits resources of several groups.
type AmbiguousError struct {
	Name       string
	Candidates []string
}

func (e *AmbiguousError) Error() string {
	return fmt.Sprintf("resource %q is ambiguous; write one of: %s", e.Name, strings.Join(e.Candidates, ", "))
}

// Set is an immutable collection of resources.
type Set struct {
	byKind map[schema.GroupKind][]Resource
	byName map[string][]Resource
}

// NewSet takes each kind's preferred version first.
func NewSet(resources []Resource) *Set {
	s := &Set{byKind: map[schema.GroupKind][]Resource{}, byName: map[string][]Resource{}}
	for _, r := range resources {
		s.byKind[r.GroupKind()] = append(s.byKind[r.GroupKind()], r)
		names := append([]string{r.Plural, r.Singular, strings.ToLower(r.Kind)}, r.Short...)
		slices.Sort(names)
		for _, name := range slices.Compact(names) {
			s.byName[name] = append(s.byName[name], r)
		}
	}
	return s
}

// Kind returns a kind at one version, or at its preferred one if version is empty.
func (s *Set) Kind(kind schema.GroupKind, version string) (Resource, error) {
	var served []string
	for _, r := range s.byKind[kind] {
		if version == "" || r.Version == version {
			return r, nil
		}
		served = append(served, r.APIVersion())
	}
	if len(served) > 0 {
		return Resource{}, fmt.Errorf("version %s of %s %w; use apiVersion %s", version, kind, ErrNotServed, strings.Join(served, " or "))
	}
	return Resource{}, fmt.Errorf("kind %s %w; check apiVersion and kind, or install its CRD", kind, ErrNotServed)
}

var spelling = regexp.MustCompile(`^(?i)(([a-z0-9.-]+/)?[a-z0-9]+/[a-z0-9-]+|[a-z0-9-]+(\.[a-z0-9.-]*)?)$`)

// CheckSpelling refuses a name that no cluster could resolve.
func CheckSpelling(name string) error {
	if !spelling.MatchString(name) {
		return fmt.Errorf(`%q is not a resource name such as "deployments", "deployments.apps" or "apps/v1/Deployment"`, name)
	}
	return nil
}

// Resolve finds a resource by any of kubectl's spellings, or by GROUP/VERSION/KIND.
func (s *Set) Resolve(name string) (Resource, error) {
	short, qualifies := parse(strings.ToLower(name))
	var found []Resource
	for _, r := range s.byName[short] {
		if qualifies(r) && !slices.ContainsFunc(found, func(f Resource) bool { return f.GroupKind() == r.GroupKind() }) {
			found = append(found, r)
		}
	}
	found = prefer(found, func(r Resource) bool { return r.Watchable })
	found = prefer(found, func(r Resource) bool { return !slices.Contains(r.Short, short) })
	found = prefer(found, func(r Resource) bool { return strings.EqualFold(name, short+"."+r.Group) })
	switch len(found) {
	case 0:
		return Resource{}, fmt.Errorf("resource %q %w; check the spelling, or install its CRD", name, ErrNotServed)
	case 1:
		return found[0], nil
	}
	ambiguous := &AmbiguousError{Name: name}
	for _, r := range found {
		ambiguous.Candidates = append(ambiguous.Candidates, r.String())
	}
	slices.Sort(ambiguous.Candidates)
	return Resource{}, ambiguous
}

// parse splits a name from the group and version that qualify it. As with kubectl, the start of a group will do.
func parse(name string) (string, func(Resource) bool) {
	if at := strings.LastIndex(name, "/"); at >= 0 {
		return name[at+1:], func(r Resource) bool { return r.APIVersion() == name[:at] }
	}
	short, rest, qualified := strings.Cut(name, ".")
	return short, func(r Resource) bool {
		return !qualified || rest == r.Group || rest == r.Version+"."+r.Group ||
			r.Group == "" && rest == r.Version || rest != "" && strings.HasPrefix(r.Group, rest+".")
	}
}

// prefer narrows a list to those that pass, unless none does.
func prefer(list []Resource, passes func(Resource) bool) []Resource {
	if !slices.ContainsFunc(list, passes) {
		return list
	}
	return slices.DeleteFunc(list, func(r Resource) bool { return !passes(r) })
}

// FromCRD returns what a CustomResourceDefinition would serve, its storage version first.
func FromCRD(crd map[string]any) []Resource {
	text := func(path ...string) string {
		value, _, _ := unstructured.NestedString(crd, path...)
		return value
	}
	base := Resource{
		Group: text("spec", "group"), Kind: text("spec", "names", "kind"),
		Plural: text("spec", "names", "plural"), Singular: text("spec", "names", "singular"),
		Namespaced: text("spec", "scope") != "Cluster", Watchable: true,
	}
	base.Short, _, _ = unstructured.NestedStringSlice(crd, "spec", "names", "shortNames")
	value, _, _ := unstructured.NestedFieldNoCopy(crd, "spec", "versions")
	versions, _ := value.([]any)
	var resources []Resource
	for _, entry := range versions {
		version, _ := entry.(map[string]any)
		r := base
		r.Version, _ = version["name"].(string)
		_, r.HasStatus, _ = unstructured.NestedFieldNoCopy(version, "subresources", "status")
		switch {
		case version["served"] != true:
		case version["storage"] == true:
			resources = slices.Insert(resources, 0, r)
		default:
			resources = append(resources, r)
		}
	}
	return resources
}

// Is reports whether a name means this resource, at whichever version.
func (r Resource) Is(name string) bool {
	name = strings.ToLower(name)
	if parts := strings.Split(name, "/"); len(parts) > 1 {
		r.Version = parts[len(parts)-2]
	} else if parts := strings.Split(name, "."); len(parts) > 1 && versionName.MatchString(parts[1]) {
		r.Version = parts[1]
	}
	short, qualifies := parse(name)
	return qualifies(r) && (short == r.Plural || short == r.Singular || short == strings.ToLower(r.Kind) || slices.Contains(r.Short, short))
}

var versionName = regexp.MustCompile(`^v\d+((alpha|beta)\d+)?$`)

// In reports whether any of the names means this resource.
func (r Resource) In(names []string) bool { return slices.ContainsFunc(names, r.Is) }

// IsVersion reports whether a word is an API version such as v1 or v2beta1.
func IsVersion(word string) bool { return versionName.MatchString(word) }

// CutName splits RESOURCE/NAME, where the resource may have slashes of its own, as in apps/v1/Deployment/web.
func CutName(word string) (resource, name string, found bool) {
	parts := strings.Split(word, "/")
	if last := len(parts) - 1; last > 0 && !IsVersion(parts[last-1]) {
		return strings.Join(parts[:last], "/"), parts[last], true
	}
	return word, "", false
}
