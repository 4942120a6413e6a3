// Package engine evaluates Jsonnet in worker processes, because go-jsonnet can be neither cancelled nor bounded.
//
// A worker is this same executable, diverted by this package's init before the Kubernetes libraries set themselves
// up. Keep the package free of their imports: a worker's size depends on it.
//
// The manager sends a request, answers any look-ups that come back, and reads the result, all as gob on the
// worker's standard input and output.
package engine

import (
	"context"
	"errors"
	"fmt"
	"strings"
)

// Program is a template directory with everything that it imports.
type Program struct {
	// Name is the directory, and Digest its version. A worker keeps one parsed version of each.
	Name, Digest string
	Files        map[string]File
	Imports      map[Import]Target
}

// File is a file's content, or why it cannot be used.
type File struct {
	// Content is the file as text. Bytes is the file as it is on disk, where importbin asks for that.
	Content, Bytes []byte
	Code           bool
	Error          string
}

// Import is an import statement.
type Import struct{ From, Path string }

// Target is the file that an import means, or why there is none.
type Target struct{ File, Error string }

// Job is one file to evaluate.
type Job struct {
	Program *Program
	File    string
	// Parent is the parent as templates see it, as JSON, or nil where there is none.
	Parent []byte
	// Value asks for the output as it is, and not as a list of objects.
	Value   bool
	Lookups Lookups
	// Heavy is the last Result's or Error's, and saves an attempt that is bound to be cut short.
	Heavy bool
	// Impatient asks for ErrBusy in place of waiting behind another heavy render.
	Impatient bool
}

// Lookups answers the questions that a template asks of the cluster.
type Lookups interface {
	// Lookup returns the matching objects as JSON.
	Lookup(ctx context.Context, q Query) ([][]byte, error)
}

// Query is a call of get, list or child.
type Query struct {
	Verb                                Verb
	Resource, Name, Selector, Namespace string
}

// Verb names the library function behind a Query.
type Verb string

// The look-up functions.
const (
	Get   Verb = "get"
	List  Verb = "list"
	Child Verb = "child"
)

// Result is what a file yielded.
type Result struct {
	Objects []Output
	// Pending holds the messages of pending().
	Pending []string
	// Value is set in place of Objects if the Job asked for it.
	Value []byte
	// ReadObject says that the whole parent was read, and so perhaps its status.
	ReadObject bool
	// Trace is what std.trace printed.
	Trace string
	Heavy bool
}

// Output is one object, and where in the template's output it was.
type Output struct {
	Path string
	JSON []byte
}

// Error is a failed render, in terms of the author's files.
type Error struct {
	Message string
	// Frames lead from where it failed out to the callers. There is always one, though it may have no line.
	Frames []Frame
	// Heavy says that the render was killed for its time or size.
	Heavy bool
	Trace string
}

// Frame is a place in a template.
type Frame struct {
	File   string
	Line   int
	Source string
}

func (f Frame) String() string {
	if f.Line == 0 {
		return f.File
	}
	return fmt.Sprintf("%s:%d", f.File, f.Line)
}

// Error is one line without source code, fit for a status or a log.
func (e *Error) Error() string { return e.Frames[0].String() + ": " + e.Message }

// Explain adds the source line and the callers, for a terminal.
func (e *Error) Explain() string {
	lines := []string{e.Error()}
	for i, frame := range e.Frames {
		if i == 0 && frame.Source != "" {
			lines = append(lines, fmt.Sprintf("  %d | %s", frame.Line, frame.Source))
		} else if i > 0 {
			lines = append(lines, fmt.Sprintf("  from %s: %s", frame, strings.TrimSpace(frame.Source)))
		}
	}
	return strings.Join(lines, "\n")
}

// Explain returns the text of any error, with the source lines if a failed render is inside it.
func Explain(err error) string {
	if failed, ok := errors.AsType[*Error](err); ok {
		return strings.Replace(err.Error(), failed.Error(), failed.Explain(), 1)
	}
	return err.Error()
}

func failure(file, format string, args ...any) *Error {
	return &Error{Message: fmt.Sprintf(format, args...), Frames: []Frame{{File: file}}}
}
