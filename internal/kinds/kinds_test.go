package kinds_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/jsonnet-controller/jsonnet-controller/internal/kinds"
)

func TestResolve(t *testing.T) {
	set := kinds.NewSet([]kinds.Resource{
		{Version: "v1", Kind: "Pod", Plural: "pods", Short: []string{"po"}, Watchable: true},
		{Group: "metrics.k8s.io", Version: "v1beta1", Kind: "PodMetrics", Plural: "pods"},
		{Group: "a.example.com", Version: "v2", Kind: "App", Plural: "apps", Watchable: true},
		{Group: "a.example.com", Version: "v1", Kind: "App", Plural: "apps", Watchable: true},
		{Group: "b.example.com", Version: "v1", Kind: "App", Plural: "apps", Watchable: true},
	})
	for name, want := range map[string]string{
		"pods": "v1 Pod", "PO": "v1 Pod", "Pod": "v1 Pod", "v1/Pod": "v1 Pod", "pods.v1.": "v1 Pod", "pods.metrics.k8s.io": "PodMetrics",
		"apps.a.example.com": "a.example.com/v2 App", "App.a": "a.example.com/v2 App", "apps.v1.a.example.com": "a.example.com/v1 App", "a.example.com/v1/App": "a.example.com/v1 App",
		"apps": "one of: apps.a.example.com, apps.b.example.com", "apps.c.example.com": "is not served", "v2/Pod": "is not served",
	} {
		r, err := set.Resolve(name)
		if got := fmt.Sprint(r.APIVersion(), " ", r.Kind, " ", err); !strings.Contains(got, want) || err == nil && !r.Is(name) {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
	if r, _ := set.Resolve("apps.a.example.com"); !r.Is("a.example.com/v1/App") || r.Is("apps.b.example.com") || r.Is("v1/App") {
		t.Error("Is must ignore the version and heed the group")
	}
}
