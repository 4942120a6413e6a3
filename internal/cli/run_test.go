package cli

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
)

func TestEveryNameAndShardHasAValidLeaseOfItsOwn(t *testing.T) {
	taken := map[string]bool{}
	for _, name := range []string{"web", "Web", "my_web", "my-web", "my.web", "a..b", "_", strings.Repeat("a", 253), strings.Repeat("a", 300)} {
		for _, shard := range []labels.Set{nil, {"shard": "a"}, {"shard": "b"}} {
			lease := leaseName(name, shard.AsSelector())
			if problems := validation.IsDNS1123Subdomain(lease); len(problems) > 0 || taken[lease] {
				t.Errorf("%q in shard %q gets %q: taken %v, %v", name, shard, lease, taken[lease], problems)
			}
			taken[lease] = true
		}
	}
	if !taken["web"] {
		t.Error("a valid name was changed")
	}
}
