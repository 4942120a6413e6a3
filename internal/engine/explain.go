package engine

import (
	"bytes"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/google/go-jsonnet"
)

const maxFrames = 6

// syntaxError matches the parser's "file:3:7-9 message" and "file:(3:7)-(4:1) message", and a decoding error's
// "file: message".
var syntaxError = regexp.MustCompile(`(?s)^(.+?):(?:\(?(\d+):[-\d:()]+)? (.*)$`)

// explain keeps only the frames that are in the author's files.
func (e *evaluator) explain(entry string, err error) *Error {
	failed := &Error{Message: err.Error()}
	var trace []jsonnet.TraceFrame
	if runtime, ok := errors.AsType[jsonnet.RuntimeError](err); ok {
		failed.Message, trace = runtime.Msg, runtime.StackTrace
	}
	// The interpreter's own crashes come with a Go stack.
	failed.Message, _, _ = strings.Cut(failed.Message, "\ngoroutine ")
	if match := syntaxError.FindStringSubmatch(failed.Message); match != nil && e.program.Files[match[1]].Error != "" {
		line, _ := strconv.Atoi(match[2])
		failed.Message, failed.Frames = match[3], []Frame{e.frame(match[1], line)}
	}
	for _, step := range slices.Backward(trace) {
		if _, authored := e.program.Files[step.Loc.FileName]; !authored || step.Loc.Begin.Line == 0 {
			continue
		}
		if frame := e.frame(step.Loc.FileName, step.Loc.Begin.Line); !slices.Contains(failed.Frames, frame) {
			failed.Frames = append(failed.Frames, frame)
		}
		if len(failed.Frames) == maxFrames {
			break
		}
	}
	if path := manifestedPath(trace); path != "" {
		failed.Message += " (at " + path + ")"
	}
	if len(failed.Frames) == 0 {
		failed.Frames = []Frame{{File: entry}}
	}
	return failed
}

func (e *evaluator) frame(file string, line int) Frame {
	frame, number := Frame{File: file, Line: line}, 0
	for text := range bytes.Lines(e.program.Files[file].Content) {
		if number++; number == line {
			frame.Source = strings.ToValidUTF8(string(bytes.TrimRight(text[:min(len(text), 200)], "\n")), "")
			break
		}
	}
	return frame
}

// manifestedPath recovers which part of the output was being written, from the frames that the interpreter adds
// as it descends. It is the best clue when the error comes from a library's default.
func manifestedPath(trace []jsonnet.TraceFrame) string {
	var path []any
	for _, step := range trace {
		if quoted, ok := strings.CutPrefix(step.Loc.FileName, "Field "); ok {
			key, _ := strconv.Unquote(quoted)
			path = append(path, key)
		} else if digits, ok := strings.CutPrefix(step.Loc.FileName, "Array element "); ok {
			index, _ := strconv.Atoi(digits)
			path = append(path, index)
		} else if step.Loc.Begin.Line > 0 {
			break
		}
	}
	if len(path) == 0 || len(path) > 30 {
		return ""
	}
	return outputPath(path)
}
