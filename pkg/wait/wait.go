// Package wait blocks until pods, Jobs, Services or other objects are ready, as the wait command does.
package wait

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"time"

	"k8s.io/client-go/rest"

	"github.com/jsonnet-controller/jsonnet-controller/internal/condition"
	"github.com/jsonnet-controller/jsonnet-controller/internal/waiter"
)

// Options adjust a wait. The zero value is usable.
type Options struct {
	// Namespace is used if the expression has no -n or -A. Empty means "default".
	Namespace string
	// FailFast ends the wait when something has failed, instead of waiting for it to be repaired.
	FailFast bool
}

// For returns nil once an expression such as "job migrate" or "pod -l app=web -n shop" is true.
//
// It watches, and polls every two seconds where RBAC allows no watch. Missing objects and API errors are waited
// out, so give ctx a deadline: the error then wraps the context's cause and says what was in the way.
func For(ctx context.Context, config *rest.Config, expression string, options Options) error {
	parsed, err := condition.Parse(expression)
	if err == nil {
		err = waiter.Waiter{
			Namespace: cmp.Or(options.Namespace, "default"),
			Interval:  2 * time.Second,
			Retries:   math.MaxInt,
			FailFast:  options.FailFast,
		}.Wait(ctx, config, parsed)
	}
	if err != nil {
		return fmt.Errorf("waiting for %s: %w", expression, err)
	}
	return nil
}
