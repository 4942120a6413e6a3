package condition_test

import (
	"testing"

	"github.com/jsonnet-controller/jsonnet-controller/internal/condition"
)

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"job migrate", `pod-wr -l"a in (b, c)" -n shop`, "deployment/web -A", "service --field-selector metadata.name=x"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, expression string) {
		first, err := condition.Parse(expression)
		if err != nil {
			return
		}
		if second, err := condition.Parse(first.String()); err != nil || second.String() != first.String() {
			t.Fatalf("%q does not read back: %q, %v", first, second, err)
		}
	})
}
