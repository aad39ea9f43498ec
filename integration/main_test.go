package integration

import (
	"fmt"
	"os"
	"os/exec"
	"runtime/debug"
	"slices"
	"testing"
)

// binaries is the folder of the four programs.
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
	args := append([]string{"build", "-o", binaries}, buildFlags()...)
	build := exec.Command("go", append(args, "../producer", "../consumer", "../reaper", "../common/cmd/duectl")...) //nolint:noctx // There is no test yet.
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("go build: %w\n%s", err, output)
	}
	m.Run()
	return nil
}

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
