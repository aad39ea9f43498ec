package integration

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/duestream/duestream/common/mqtest"
	"github.com/duestream/duestream/common/service/child"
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

// A site is a Redis of the test's own, and the environment in which the binaries use it.
type site struct {
	*testing.T
	addr string
	dir  string
	env  []string
}

func newSite(t *testing.T) *site {
	t.Helper()
	t.Parallel()
	s := &site{T: t, addr: mqtest.Redis(t), dir: t.TempDir()}
	s.env = append(slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "DUESTREAM_") }),
		"DUESTREAM_REDIS=redis://"+s.addr, raceOptions)
	return s
}

func (s *site) ok(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func equal[T any](s *site, got, want T) {
	s.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		s.Fatalf("(-want +got):\n%s", diff)
	}
}

func (s *site) contains(text, words string) {
	s.Helper()
	if !strings.Contains(text, words) {
		s.Fatalf("no %q in:\n%s", words, text)
	}
}

func (s *site) waitFor(what string, condition func() bool) {
	s.Helper()
	mqtest.WaitFor(s.T, what, condition)
}

func (s *site) command(program string, args ...string) *exec.Cmd {
	if !filepath.IsAbs(program) {
		program = filepath.Join(binaries, program)
	}
	cmd := exec.Command(program, args...) //nolint:noctx // Whoever starts it stops it.
	cmd.Env, cmd.Dir = s.env, s.dir
	return cmd
}

// run returns the output of a command that must succeed.
func (s *site) run(program string, args ...string) string {
	s.Helper()
	output, err := s.command(program, args...).Output()
	if failure, ok := errors.AsType[*exec.ExitError](err); ok {
		s.Fatalf("%s %q: %v\n%s", program, args, err, failure.Stderr)
	}
	s.ok(err)
	return string(output)
}

func decode[T any](s *site, text string) (value T) {
	s.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		s.Fatalf("%v in %q", err, text)
	}
	return value
}

type queueStats struct {
	Scheduled, Ready, Running, Dead, Outbox, Schedules int
	Totals                                             struct{ Sent, Handled, Failed, Cancelled, Reclaimed int }
}

func (s *site) stats(queue string) queueStats {
	s.Helper()
	return decode[[]queueStats](s, s.run("duectl", "stats", "--queue", queue, "--json"))[0]
}

func (s *site) drained(queue string) (stats queueStats) {
	s.Helper()
	s.waitFor("queue "+queue+" to drain", func() bool {
		stats = s.stats(queue)
		return stats.Scheduled+stats.Ready+stats.Running == 0
	})
	return stats
}

// output is what a process has written so far.
type output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// A daemon is a process that runs until it is stopped, or the test ends.
type daemon struct {
	*child.Process
	site           *site
	stdout, stderr output
}

func (s *site) start(program string, args ...string) *daemon {
	s.Helper()
	return s.startCommand(s.command(program, args...))
}

func (s *site) startCommand(cmd *exec.Cmd) *daemon {
	s.Helper()
	d := &daemon{site: s}
	if cmd.Stderr, cmd.WaitDelay = &d.stderr, time.Second; cmd.Stdout == nil {
		cmd.Stdout = &d.stdout
	}
	var err error
	d.Process, err = child.Start(cmd)
	s.ok(err)
	s.Cleanup(func() {
		_ = d.Stop(20 * time.Second)
		if log := d.stderr.String(); s.Failed() || strings.Contains(log, "DATA RACE") {
			s.Errorf("%q wrote:\n%s", cmd.Args, log[max(len(log)-4000, 0):])
		}
	})
	return d
}

// await returns the first group of a pattern, or else its match, once that is in the output.
func (d *daemon) await(from *output, pattern string) string {
	d.site.Helper()
	form := regexp.MustCompile(pattern)
	var match []string
	d.site.waitFor("output like "+pattern, func() bool {
		exited := d.exited()
		if match = form.FindStringSubmatch(from.String()); match == nil && exited {
			d.site.Fatalf("it exited (%v) with no output like %s", d.Wait(), pattern)
		}
		return match != nil
	})
	return match[min(1, len(match)-1)]
}

func (d *daemon) exited() bool {
	select {
	case <-d.Done():
		return true
	default:
		return false
	}
}

// end sends a signal to the process alone, and requires a clean exit.
func (d *daemon) end(signal syscall.Signal) {
	d.site.Helper()
	d.site.ok(d.Signal(signal))
	d.site.waitFor("the process to exit", d.exited)
	d.site.ok(d.Wait())
}

// serve starts a producer, and returns its URL.
func (s *site) serve(args ...string) (*daemon, string) {
	s.Helper()
	producer := s.start("producer", append([]string{"serve", "--listen", "127.0.0.1:0"}, args...)...)
	return producer, producer.await(&producer.stderr, `listening url=(\S+)`)
}

type answer struct {
	status int
	header http.Header
	body   string
}

// try makes a request. Headers are names and values in turn.
func (s *site) try(method, url, body string, headers ...string) (answer, error) {
	request, err := http.NewRequestWithContext(s.Context(), method, url, strings.NewReader(body))
	if err != nil {
		return answer{}, err
	}
	for pair := range slices.Chunk(headers, 2) {
		if request.Header.Set(pair[0], pair[1]); pair[0] == "Host" {
			request.Host = pair[1]
		}
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return answer{}, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return answer{response.StatusCode, response.Header, string(text)}, err
}

func (s *site) request(method, url, body string, headers ...string) answer {
	s.Helper()
	got, err := s.try(method, url, body, headers...)
	s.ok(err)
	return got
}
