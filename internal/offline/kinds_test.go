package offline

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestKind(t *testing.T) {
	k := NewKinds(nil)
	for name, want := range map[string]string{
		"apps/v1 Deployment":             "deployments true",
		"v1 Endpoints":                   "endpoints true",
		"storage.k8s.io/v1 StorageClass": "storageclasses false",
		"example.com/v1 Policy":          "policies true",
		"example.com/v2 Gateway":         "gateways true",
		"example.com/v1 Box":             "boxes true",
		"batch/v1beta1 CronJob":          "use apiVersion batch/v1",
		"apps/v1 deployment":             "did you mean Deployment?",
		"v1 Deployment":                  "is not served",
		"extensions/v1beta1 Ingress":     "is not served",
		"networking.k8s.io/v1 Ingres":    "is not served",
		"Example.com/v1 Box":             "is not served",
		"example.com/v1. Box":            "is not served",
	} {
		version, kind, _ := strings.Cut(name, " ")
		full := schema.FromAPIVersionAndKind(version, kind)
		r, err := k.Kind(full.GroupKind(), full.Version)
		got := fmt.Sprint(r.Plural, " ", r.Namespaced)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}

func TestResolve(t *testing.T) {
	k := NewKinds(nil)
	for name, want := range map[string]string{
		"deploy":                   "deployments.apps",
		"v1/Secret":                "v1/Secret",
		"databases.example.com":    "databases.example.com",
		"Policy.v1.example.com":    "policies.example.com",
		"example.com/v1/Database":  "databases.example.com",
		"widgets":                  "is not served",
		"ingres.networking.k8s.io": "is not served",
		"events":                   "is ambiguous",
	} {
		r, err := k.Resolve(name)
		got := r.String()
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}
