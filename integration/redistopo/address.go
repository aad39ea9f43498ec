package redistopo

import (
	"strconv"
	"syscall"
	"testing"
)

// ReserveAddress returns a loopback address that stays the test's, even while nothing listens on it.
func ReserveAddress(tb testing.TB) string {
	tb.Helper()
	return "127.0.0.1:" + strconv.Itoa(reservePort(tb))
}

// tryToBind does not listen: a process that is forked meanwhile shares the socket for a moment after it
// is closed, and a listening one would keep the port's real user out.
func tryToBind(port int) error {
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err != nil {
		return err
	}
	defer syscall.Close(socket)
	syscall.CloseOnExec(socket)
	if err := syscall.SetsockoptInt(socket, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1); err != nil {
		return err
	}
	return syscall.Bind(socket, &syscall.SockaddrInet4{Port: port, Addr: [4]byte{127, 0, 0, 1}})
}
