// Package rbac works out the least that a manager must be allowed for a project, from its watches and from what
// its fixtures render. It reaches no cluster.
package rbac

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// everywhere is the namespace of what goes into the ClusterRole.
const everywhere = ""

// target is what verbs are allowed on: a resource, one object of it if name is set, or else a URL.
type target struct{ namespace, group, resource, name, url string }

// Policy is a set of permissions.
type Policy struct {
	// Warnings say what had to be guessed or left out.
	Warnings []string

	verbs map[target]sets.Set[string]
}

func (p *Policy) allow(namespaces []string, t target, verbs ...string) {
	for _, t.namespace = range namespaces {
		p.verbs[t] = p.verbs[t].Union(sets.New(verbs...))
	}
}

// needed leaves out the verbs that a wider rule allows already.
func (p *Policy) needed(t target) []string {
	verbs := p.verbs[t]
	for _, namespace := range []string{t.namespace, everywhere} {
		for _, name := range []string{t.name, ""} {
			if wider := (target{namespace, t.group, t.resource, name, t.url}); wider != t {
				verbs = verbs.Difference(p.verbs[wider])
			}
		}
	}
	return sets.List(verbs)
}

// rules returns each namespace's rules, with one rule for the resources of a group that have the same verbs.
func (p *Policy) rules() map[string][]rbacv1.PolicyRule {
	key := func(t target) string { return strings.Join([]string{t.url, t.group, t.resource, t.name}, " ") }
	all := map[string][]rbacv1.PolicyRule{}
	for _, t := range slices.SortedFunc(maps.Keys(p.verbs), func(a, b target) int { return cmp.Compare(key(a), key(b)) }) {
		verbs, rules := p.needed(t), all[t.namespace]
		if len(verbs) == 0 {
			continue
		}
		like := slices.IndexFunc(rules, func(r rbacv1.PolicyRule) bool {
			return slices.Equal(r.APIGroups, []string{t.group}) && slices.Equal(r.Verbs, verbs) &&
				(t.name == "" && r.ResourceNames == nil || t.name != "" && r.ResourceNames != nil && r.Resources[0] == t.resource)
		})
		switch {
		case t.url != "":
			rules = append(rules, rbacv1.PolicyRule{NonResourceURLs: []string{t.url}, Verbs: verbs})
		case like >= 0 && t.name == "":
			rules[like].Resources = append(rules[like].Resources, t.resource)
		case like >= 0:
			rules[like].ResourceNames = append(rules[like].ResourceNames, t.name)
		case t.name == "":
			rules = append(rules, rbacv1.PolicyRule{APIGroups: []string{t.group}, Resources: []string{t.resource}, Verbs: verbs})
		default:
			rules = append(rules, rbacv1.PolicyRule{APIGroups: []string{t.group}, Resources: []string{t.resource}, ResourceNames: []string{t.name}, Verbs: verbs})
		}
		all[t.namespace] = rules
	}
	return all
}

// Objects returns a ClusterRole if one is needed and a Role for each namespace, each with its binding to a
// service account. All have the same name.
func (p *Policy) Objects(name string, account types.NamespacedName) (objects []runtime.Object) {
	kind := func(kind string) metav1.TypeMeta {
		return metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: kind}
	}
	ref := func(kind string) rbacv1.RoleRef {
		return rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: kind, Name: name}
	}
	subjects := []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: account.Namespace, Name: account.Name}}
	rules := p.rules()
	for _, namespace := range slices.Sorted(maps.Keys(rules)) {
		meta := metav1.ObjectMeta{Namespace: namespace, Name: name}
		if namespace == everywhere {
			objects = append(objects,
				&rbacv1.ClusterRole{TypeMeta: kind("ClusterRole"), ObjectMeta: meta, Rules: rules[namespace]},
				&rbacv1.ClusterRoleBinding{TypeMeta: kind("ClusterRoleBinding"), ObjectMeta: meta, RoleRef: ref("ClusterRole"), Subjects: subjects})
			continue
		}
		objects = append(objects,
			&rbacv1.Role{TypeMeta: kind("Role"), ObjectMeta: meta, Rules: rules[namespace]},
			&rbacv1.RoleBinding{TypeMeta: kind("RoleBinding"), ObjectMeta: meta, RoleRef: ref("Role"), Subjects: subjects})
	}
	return objects
}
