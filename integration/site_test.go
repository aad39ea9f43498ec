package integration

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/duestream/duestream/common/mq"
	"github.com/duestream/duestream/common/mqtest"
	"github.com/duestream/duestream/common/service/cli/cliapp"
	"github.com/duestream/duestream/integration/redistopo"
)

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
	addr := mqtest.Redis(t)
	s := topoSite(t, "redis://"+addr, nil)
	s.addr = addr
	return s
}

// topoSite is a site on servers that the test has started itself.
func topoSite(t *testing.T, url string, certificates *redistopo.Certificates) *site {
	t.Helper()
	s := &site{T: t, dir: t.TempDir()}
	s.env = append(slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "DUESTREAM_") }),
		cliapp.RedisVariable+"="+url, raceOptions)
	if c := certificates; c != nil {
		s.env = append(s.env, cliapp.RedisCAVariable+"="+c.CA, cliapp.RedisCertVariable+"="+c.ClientCert, cliapp.RedisKeyVariable+"="+c.ClientKey)
	}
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

func (s *site) read(name string) string {
	text, _ := os.ReadFile(filepath.Join(s.dir, name))
	return string(text)
}

func (s *site) write(name, text string) {
	s.Helper()
	s.ok(os.WriteFile(filepath.Join(s.dir, name), []byte(text), 0o600))
}

type message struct {
	ID, Queue, Key, Kind, Body, State, Reason, Outcome string
	Attempt                                            int
	Headers                                            map[string]string
	DueAt                                              time.Time `json:"due_at"`
	LastError                                          string    `json:"last_error"`
}

func (s *site) list(queue, state string) (messages []message) {
	s.Helper()
	for line := range strings.Lines(s.run("duectl", "ls", "--queue", queue, "--state", state, "--json")) {
		messages = append(messages, decode[message](s, line))
	}
	return messages
}

// deployTool returns the path of a program that the test cannot do without.
func (s *site) deployTool(name string) string {
	s.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		s.Fatalf("%v: task test installs it", err)
	}
	return path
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

func (s *site) putSchedules(client *mq.Client, schedules ...mq.Schedule) {
	s.Helper()
	_, err := client.PutSchedules(s.Context(), schedules...)
	s.ok(err)
}
