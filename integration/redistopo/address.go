package redistopo

import (
	"strconv"
	"testing"
)

// ReserveAddress returns a loopback address that stays the test's, even while nothing listens on it.
func ReserveAddress(tb testing.TB) string {
	tb.Helper()
	return "127.0.0.1:" + strconv.Itoa(reservePort(tb))
}
