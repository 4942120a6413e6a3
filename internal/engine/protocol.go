package engine

import "time"

const workerVariable = "JSONNET_CONTROLLER_RENDER_WORKER"

// A worker that goes over its budget exits with one of these, since the evaluation cannot be stopped otherwise.
const (
	exitMemory = 71
	exitCPU    = 72
	// exitFatal is the Go runtime's own, when the kernel refuses it memory.
	exitFatal = 2
)

// budget is what one evaluation may use, beyond what the parsed program takes. A CPU of zero is no bound.
type budget struct {
	Memory int64
	CPU    time.Duration
}

// lightBudget is what a render may use without being treated as heavy. It counts CPU time, so that a busy
// machine does not make light renders look heavy.
func lightBudget() budget { return budget{Memory: 64 << 20, CPU: 300 * time.Millisecond} }

type request struct {
	// Program is nil if the worker already has the one with this Name.
	Program *Program
	Name    string
	File    string
	Parent  []byte
	Value   bool
	Budget  budget
}

// reply has a Query, which needs an answer, or else ends the request.
type reply struct {
	Query  *Query
	Result Result
	Error  *Error
	// Bloated asks for the worker to be replaced, which is the sure way to give its memory back.
	Bloated bool
}

type answer struct {
	Objects [][]byte
	Error   string
}
