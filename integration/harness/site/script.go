package site

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/duestream/duestream/common/mqtest"
)

// ScriptParams runs the scripts that match a pattern, each with a Redis of its own and the programs on its PATH.
func ScriptParams(t *testing.T, pattern string) testscript.Params {
	t.Helper()
	files, err := filepath.Glob(pattern)
	if err != nil || len(files) == 0 {
		t.Fatalf("no script matches %s (%v)", pattern, err)
	}
	programs := Programs(t)
	return testscript.Params{
		Files: files, RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			addr := mqtest.Redis(t)
			env.Vars = append(env.Vars, "ADDR="+addr, "DUESTREAM_REDIS=redis://"+addr, "TZ=Asia/Shanghai", RaceOptions)
			env.Setenv("PATH", programs+string(os.PathListSeparator)+env.Getenv("PATH"))
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits, "until": until, "capture": capture, "redis": redisCommand},
	}
}

// exits CODE COMMAND... runs a command that must exit with the code.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	code := 0
	if failure, ok := errors.AsType[*exec.ExitError](ts.Exec(args[1], args[2:]...)); ok {
		code = failure.ExitCode()
	}
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("it exited with %d, want %s", code, args[0])
	}
}

// until PATTERN COMMAND... runs a command until its output matches.
func until(ts *testscript.TestScript, _ bool, args []string) {
	pattern := regexp.MustCompile("(?m)" + args[0])
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		if err := ts.Exec(args[1], args[2:]...); pattern.MatchString(ts.ReadFile("stdout")) {
			return
		} else if time.Now().After(deadline) {
			ts.Fatalf("no match in a minute (%v)", err)
		}
	}
}

// redis WORDS... sends a command to the script's Redis.
func redisCommand(ts *testscript.TestScript, _ bool, args []string) {
	rdb := redis.NewClient(&redis.Options{Addr: ts.Getenv("ADDR")})
	defer rdb.Close()
	words := make([]any, len(args))
	for i, arg := range args {
		words[i] = arg
	}
	ts.Check(rdb.Do(context.Background(), words...).Err())
}

// capture NAME PATTERN sets a variable to the first group of a pattern in the last output.
func capture(ts *testscript.TestScript, _ bool, args []string) {
	match := regexp.MustCompile(args[1]).FindStringSubmatch(ts.ReadFile("stdout"))
	if match == nil {
		ts.Fatalf("no match")
	}
	ts.Setenv(args[0], match[1])
}
