package rbac

import (
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// roles meets Kubernetes' rule that nobody hands out more than they have. The manager gets the rules of the roles
// that it creates, and may bind other roles by name. It never gets escalate, which would allow it everything.
func (d *deriver) roles() {
	for _, name := range d.watch.Children {
		r, _ := d.kinds.Resolve(name)
		if r.Group == rbacv1.GroupName && !slices.ContainsFunc(d.samples, func(s sample) bool { return s.Ref.GroupKind() == r.GroupKind() }) {
			d.warn("no fixture renders a %s, so what it would hand out is not known and it will be refused; add such a fixture", r.Kind)
		}
	}
	for _, s := range d.samples {
		if s.Ref.Group != rbacv1.GroupName {
			continue
		}
		var body struct {
			Rules           []rbacv1.PolicyRule     `json:"rules"`
			AggregationRule *rbacv1.AggregationRule `json:"aggregationRule"`
			RoleRef         rbacv1.RoleRef          `json:"roleRef"`
		}
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(s.Content, &body); err != nil {
			d.warn("%s is left out, because it is malformed: %v", s.Ref, err)
			continue
		}
		where := []string{everywhere}
		if s.Resource.Namespaced {
			where = d.around(s, s.Ref.Namespace)
		}
		if body.RoleRef.Name != "" {
			d.bind(s, where, body.RoleRef)
		}
		if body.AggregationRule != nil || slices.ContainsFunc(body.Rules, hasWildcard) {
			d.warn("%s has a wildcard or an aggregation rule, and will be refused; spell its rules out, or allow escalate and bind on %s yourself", s.Ref, s.Resource)
			continue
		}
		for _, rule := range body.Rules {
			d.hold(where, rule)
		}
	}
}

func (d *deriver) bind(s sample, where []string, role rbacv1.RoleRef) {
	// Holding a role's rules is enough to bind it, whatever it is called for other parents.
	if slices.ContainsFunc(d.samples, func(other sample) bool {
		return other.parent == s.parent && other.Ref.Group == rbacv1.GroupName && other.Ref.Kind == role.Kind && other.Ref.Name == role.Name &&
			(other.Ref.Namespace == "" || other.Ref.Namespace == s.Ref.Namespace)
	}) {
		return
	}
	if !d.spellsOut(role.Name) {
		d.warn("the template computes which role to bind, and only those in the fixtures are allowed, such as %q; add a fixture for each", role.Name)
	}
	d.allow(where, target{group: rbacv1.GroupName, resource: strings.ToLower(role.Kind) + "s", name: role.Name}, "bind")
}

func hasWildcard(rule rbacv1.PolicyRule) bool {
	return strings.Contains(strings.Join(slices.Concat(rule.Verbs, rule.APIGroups, rule.Resources, rule.NonResourceURLs), ""), "*")
}

// hold keeps a rule's names only if they are the same for every parent.
func (d *deriver) hold(where []string, rule rbacv1.PolicyRule) {
	names := rule.ResourceNames
	if len(names) == 0 || slices.ContainsFunc(names, func(name string) bool { return !d.spellsOut(name) }) {
		names = []string{""}
	}
	for _, group := range rule.APIGroups {
		for _, resource := range rule.Resources {
			for _, name := range names {
				d.allow(where, target{group: group, resource: resource, name: name}, rule.Verbs...)
			}
		}
	}
	for _, url := range rule.NonResourceURLs {
		d.allow([]string{everywhere}, target{url: url}, rule.Verbs...)
	}
}
