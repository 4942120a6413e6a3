package cli

import (
	"strings"
	"testing"
)

func TestSplitTarget(t *testing.T) {
	for args, want := range map[string]string{
		"webapp":                 "webapp,",
		"webapp/hello":           "webapp,hello",
		"webapp hello":           "webapp,hello",
		"webapp/v1":              "webapp,v1",
		"deployments.v1.apps/a":  "deployments.v1.apps,a",
		"v1/Secret":              "v1/Secret,",
		"v1/Secret/a":            "v1/Secret,a",
		"apps/v1/Deployment":     "apps/v1/Deployment,",
		"apps/v1/Deployment/web": "apps/v1/Deployment,web",
		"apps/v1/Deployment v2":  "apps/v1/Deployment,v2",
		"webapp/":                "error",
		"webapp/..":              "error",
		"/hello":                 "error",
		"a/b/c/d/e":              "error",
	} {
		resource, name, err := splitTarget(strings.Fields(args))
		got := resource + "," + name
		if err != nil {
			got = "error"
		}
		if got != want {
			t.Errorf("%q: got %q (%v), want %q", args, got, err, want)
		}
	}
}
