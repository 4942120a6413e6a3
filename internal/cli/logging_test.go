package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
)

func TestOnlyWhatARequestedStopCausesIsKeptOutOfTheErrors(t *testing.T) {
	for _, c := range []struct {
		err              error
		stopped, isError bool
	}{
		{errors.New("leader election lost"), true, false},
		{errors.New("leader election lost"), false, true},
		{fmt.Errorf("reading the lease: %w", context.Canceled), true, false},
		{fmt.Errorf("reading the lease: %w", context.Canceled), false, true},
		{errors.New("connection refused"), true, true},
		{nil, true, true},
	} {
		ctx, stop := context.WithCancel(t.Context())
		var line string
		sink := funcr.New(func(_, args string) { line = args }, funcr.Options{Verbosity: 1}).GetSink()
		logger := logr.New(quietStop{sink, ctx.Err}).WithName("election").WithValues("lock", "a")
		if c.stopped {
			stop()
		}
		logger.Error(c.err, "failed")
		stop()
		if strings.Contains(line, `"error"=`) != c.isError || !strings.Contains(line, `"lock"="a"`) {
			t.Errorf("%+v was logged as %s", c, line)
		}
	}
}
