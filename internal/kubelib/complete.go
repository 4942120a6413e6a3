// Package kubelib holds the two defaults of kube.libsonnet that Jsonnet cannot express, since a constructor can
// neither edit a list that its caller writes nor withdraw one of its own fields.
package kubelib

// Complete finishes a rendered object in place. It changes only what the API server would refuse or undo, so it is
// safe on objects that were written without the library.
func Complete(object map[string]any) {
	switch {
	case object["kind"] == "Ingress" && object["apiVersion"] == "networking.k8s.io/v1":
		for _, rule := range items(object["spec"], "rules") {
			for _, path := range items(rule["http"], "paths") {
				if path["pathType"] == nil {
					path["pathType"] = "ImplementationSpecific"
				}
			}
		}
	case object["kind"] == "ClusterRole" && object["apiVersion"] == "rbac.authorization.k8s.io/v1":
		// Applying even a null would take the rules from the controller that aggregates them.
		if object["aggregationRule"] != nil && object["rules"] == nil {
			delete(object, "rules")
		}
	}
}

// items returns the objects in a list field, and nothing for any other shape.
func items(parent any, field string) []map[string]any {
	fields, _ := parent.(map[string]any)
	list, _ := fields[field].([]any)
	var found []map[string]any
	for _, item := range list {
		if item, ok := item.(map[string]any); ok {
			found = append(found, item)
		}
	}
	return found
}
