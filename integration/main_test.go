package integration

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
)

// binaries is the folder of the four programs, built as the tests were.
var binaries string

func TestMain(m *testing.M) {
	if err := buildAndRun(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func buildAndRun(m *testing.M) (err error) {
	if binaries, err = os.MkdirTemp("", "duestream-test-"); err != nil {
		return err
	}
	defer os.RemoveAll(binaries) //nolint:errcheck // It is among the temporary files.
	if err := buildPrograms(binaries, buildFlags()); err != nil {
		return err
	}
	m.Run()
	return nil
}

func buildPrograms(folder string, flags []string, variables ...string) error {
	args := slices.Concat([]string{"build", "-o", folder + "/"}, flags, []string{"../producer", "../consumer", "../reaper", "../common/cmd/duectl"})
	build := exec.Command("go", args...) //nolint:noctx // It serves all tests.
	build.Env = append(os.Environ(), variables...)
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("go build: %w\n%s", err, output)
	}
	return nil
}

// plainBinaries is a folder of the programs without the race detector, which multiplies the memory
// that they take. It builds them as an archive does, and so shares that one's cache.
var plainBinaries = sync.OnceValues(func() (string, error) {
	if !underRace() {
		return binaries, nil
	}
	folder := filepath.Join(binaries, "plain")
	return folder, buildPrograms(folder, []string{"-trimpath"}, "CGO_ENABLED=0")
})

func underRace() bool {
	info, _ := debug.ReadBuildInfo()
	return slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// buildFlags build as this test was built, which also shares its cache.
func buildFlags() []string {
	if underRace() {
		return []string{"-race"}
	}
	return nil
}

// goLikeTests is a go command with -race if the tests have it, and so with their build cache.
func goLikeTests(verb, folder string, args ...string) []string {
	return slices.Concat([]string{verb, "-C", folder}, buildFlags(), args)
}

// raceOptions make a data race end a binary at once, and save the second that it would wait to exit.
const raceOptions = "GORACE=halt_on_error=1 atexit_sleep_ms=0"
