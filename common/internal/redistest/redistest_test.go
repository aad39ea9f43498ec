package redistest

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
)

func TestStart(t *testing.T) {
	if err := Connect(t, &redis.Options{Addr: Start(t)}).Ping(t.Context()).Err(); err != nil {
		t.Fatal(err)
	}
}

func TestWithoutItsServerATestFailsAndSaysWhy(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "missing")
	output, err := runTestStart(t, binaryVariable+"="+missing, containerVariable+"=")
	if err == nil || !strings.Contains(output, missing) {
		t.Errorf("it ended with %v:\n%s", err, output)
	}
}

// The binary that is named cannot start, so the test passes only in a container, and may fail only
// for want of one.
func TestTheContainerCanBeForced(t *testing.T) {
	output, err := runTestStart(t, binaryVariable+"=false", containerVariable+"=1")
	if err != nil && !strings.Contains(output, "did not start in a container") {
		t.Errorf("it ended with %v:\n%s", err, output)
	}
}

func runTestStart(t *testing.T, variables ...string) (string, error) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestStart$")
	cmd.Env = append(os.Environ(), variables...)
	output, err := cmd.CombinedOutput()
	return string(output), err
}
