package testenv

import (
	"fmt"
	"math/rand/v2"
	"net"
	"sync/atomic"
	"testing"
)

// These ports lie below those that Linux and macOS hand out by themselves, so no other server or connection is given
// one between the check here and its use.
const firstPort, ports = 20000, 12000

// portsTaken starts at random, to keep test processes that run together apart.
var portsTaken atomic.Int64

func init() { portsTaken.Store(rand.Int64N(ports)) }

// NextAddress returns a port on 127.0.0.1 that nothing listens on, and another at each call.
func NextAddress() (address string, err error) {
	for range 100 {
		var listener net.Listener
		address = fmt.Sprint("127.0.0.1:", firstPort+portsTaken.Add(1)%ports)
		if listener, err = net.Listen("tcp", address); err == nil {
			return address, listener.Close()
		}
	}
	return "", err
}

// FreeAddress is NextAddress for a test.
func FreeAddress(t testing.TB) string {
	t.Helper()
	address, err := NextAddress()
	Must(t, err)
	return address
}
