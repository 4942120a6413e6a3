//go:build !linux || race

package engine

// setCeiling leaves the bound to the meter: macOS does not enforce one, and the race detector maps far more than
// it uses.
func setCeiling(int64) {}
