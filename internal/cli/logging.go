package cli

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/go-logr/logr"
	"github.com/go-logr/zapr"
	"go.uber.org/zap/zapcore"
	"golang.org/x/term"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
)

// managerLogger writes for people on a terminal and JSON elsewhere, unless a --zap flag says otherwise. The
// libraries log through it too. It takes the end of ctx for a request to stop.
func managerLogger(ctx context.Context, flags zap.Options) logr.Logger {
	// An error here is a user's template or cluster, so a Go stack would only be noise.
	if flags.StacktraceLevel == nil {
		flags.StacktraceLevel = zapcore.PanicLevel
	}
	options := []zap.Opts{zap.UseFlagOptions(&flags)}
	if flags.NewEncoder == nil && term.IsTerminal(int(os.Stderr.Fd())) {
		options = append(options, zap.ConsoleEncoder(func(e *zapcore.EncoderConfig) { e.EncodeTime = zapcore.TimeEncoderOfLayout(time.TimeOnly) }))
	}
	logger := logr.New(quietStop{zapr.NewLogger(zap.NewRaw(options...)).GetSink(), ctx.Err})
	log.SetLogger(logger)
	klog.SetLogger(logger)
	return logger
}

// quietStop moves what a requested stop itself causes to the debug level, so that a rollout logs no error.
type quietStop struct {
	logr.LogSink
	// stopped returns nil until a stop is requested.
	stopped func() error
}

// leaseLost is what controller-runtime reports whenever its election ends, also for a lease that was given up or
// never held. It has no variable to compare with.
const leaseLost = "leader election lost"

func (s quietStop) Error(err error, message string, keysAndValues ...any) {
	if err != nil && s.stopped() != nil && (errors.Is(err, context.Canceled) || err.Error() == leaseLost) {
		s.Info(1, message, append([]any{"cause", err.Error()}, keysAndValues...)...)
		return
	}
	s.LogSink.Error(err, message, keysAndValues...)
}

func (s quietStop) WithValues(keysAndValues ...any) logr.LogSink {
	return quietStop{s.LogSink.WithValues(keysAndValues...), s.stopped}
}

func (s quietStop) WithName(name string) logr.LogSink {
	return quietStop{s.LogSink.WithName(name), s.stopped}
}
