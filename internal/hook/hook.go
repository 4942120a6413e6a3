// Package hook runs a program on one object and writes its edits back.
//
// The program gets three arguments: "Apply" or "Delete", a file that holds the object as YAML, and an empty file
// in which it may ask for its next call. Nothing is written unless it exits 0 and both files make sense.
//
// The object may be a Secret and errors end up in statuses, so no error quotes the program's output or a value.
package hook

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

// maxFileSize is well above any object that an API server takes.
const maxFileSize = 16 << 20

// Hook is a program to call.
type Hook struct {
	// Command is the program and its first arguments. The three of the protocol are appended.
	Command []string
	// Dir is the working directory; empty for the caller's.
	Dir string
	// Timeout bounds one run; zero leaves that to the context.
	Timeout time.Duration
	// WholeObject removes a key that the edited file leaves out. Otherwise the file is a merge patch.
	WholeObject    bool
	Stdout, Stderr io.Writer
}

// Patcher sends a JSON merge patch to one object, or to its status subresource, and returns the server's object.
type Patcher interface {
	MergePatch(ctx context.Context, patch []byte, status bool) (map[string]any, error)
}

// Result is what a run did.
type Result struct {
	// Object is the object after the write-back, or the input if nothing was written.
	Object map[string]any
	Wrote  bool
	// Gone means that the object was being deleted and the run removed its last finalizer.
	Gone bool
	// Requeue is the delay that the program asked for, if RequeueSet.
	Requeue    time.Duration
	RequeueSet bool
	Warnings   []string
}

// Run calls the program on object, which must carry its resourceVersion and is not modified. If someone else
// changed the object meanwhile, nothing is overwritten and apierrors.IsConflict is true of the error.
//
// Object and Wrote are valid even with an error, since the first of two writes may have gone through.
func (h Hook) Run(ctx context.Context, object map[string]any, hasStatusSubresource bool, p Patcher) (Result, error) {
	result := Result{Object: object}
	given, err := yaml.Marshal(object)
	if err != nil {
		return result, errors.New("the object cannot be written as YAML for the hook")
	}
	action := "Apply"
	if deleting(object) {
		action = "Delete"
	}
	edited, requeue, err := h.call(ctx, action, given)
	if err != nil {
		return result, err
	}
	if text := strings.TrimSpace(string(requeue)); text != "" {
		if result.Requeue, err = ParseDelay(text); err != nil {
			return result, fmt.Errorf("what the hook writes to its requeue file (the third argument) %w", err)
		}
		result.RequeueSet = true
	}
	if bytes.Equal(edited, given) {
		return result, nil
	}
	change, err := compare(given, edited, h.WholeObject)
	if err != nil {
		return result, err
	}
	if len(change.leftOut) > 0 {
		result.Warnings = append(result.Warnings, fmt.Sprintf(
			"the hook left %s out of the file, which keeps it: set a key to null to remove it", change.leftOut[0]))
	}
	err = h.writeBack(ctx, change.patch, hasStatusSubresource, p, &result)
	return result, err
}

// call runs the program and returns what it left in the two files.
func (h Hook) call(ctx context.Context, action string, object []byte) (edited, requeue []byte, err error) {
	// A directory of its own also keeps private, and removes, what an editor puts beside the file.
	dir, err := os.MkdirTemp("", "hook-")
	if err == nil {
		defer os.RemoveAll(dir)
		dir, err = filepath.Abs(dir)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("the hook needs a writable $TMPDIR or /tmp: %w", withoutPath(err))
	}
	objectFile, requeueFile := filepath.Join(dir, "object.yaml"), filepath.Join(dir, "requeue")
	if err := errors.Join(os.WriteFile(objectFile, object, 0o600), os.WriteFile(requeueFile, nil, 0o600)); err != nil {
		return nil, nil, fmt.Errorf("writing the hook's files: %w", withoutPath(err))
	}
	if err := h.execute(ctx, action, objectFile, requeueFile); err != nil {
		return nil, nil, err
	}
	if edited, err = readBack(objectFile); err != nil {
		return nil, nil, fmt.Errorf("the hook left its object file unreadable: %w", withoutPath(err))
	}
	if requeue, err = readBack(requeueFile); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, nil, fmt.Errorf("the hook left its requeue file unreadable: %w", withoutPath(err))
	}
	return edited, requeue, nil
}

// readBack goes by name, because editors such as sed -i replace the file.
func readBack(path string) ([]byte, error) {
	switch info, err := os.Stat(path); {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, errors.New("it is not a regular file")
	case info.Size() > maxFileSize:
		return nil, fmt.Errorf("it is larger than %d MiB", maxFileSize>>20)
	}
	return os.ReadFile(path)
}

// withoutPath drops a temporary name, which would make the same failure read differently each time.
func withoutPath(err error) error {
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		return pathError.Err
	}
	return err
}

// ParseDelay reads a number of seconds, or a duration such as 90s. Its error does not quote the text.
func ParseDelay(text string) (time.Duration, error) {
	if seconds, err := strconv.ParseFloat(text, 64); err == nil && seconds >= 0 && !math.IsInf(seconds, 0) {
		// Scripts write a huge number to mean never.
		const century = 100 * 365 * 24 * time.Hour
		return time.Duration(min(seconds, century.Seconds()) * float64(time.Second)), nil
	}
	if delay, err := time.ParseDuration(text); err == nil && delay >= 0 {
		return delay, nil
	}
	return 0, errors.New("must be a number of seconds or a duration such as 90s")
}

func deleting(object map[string]any) bool {
	timestamp, _, _ := unstructured.NestedString(object, "metadata", "deletionTimestamp")
	return timestamp != ""
}
