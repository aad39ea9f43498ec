package integration

import (
	"fmt"
	"maps"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/duestream/duestream/integration/redistopo"
)

// supervisedPorts are how far each process's metrics port is from METRICS_PORT.
var supervisedPorts = map[string]int{"producer": 0, "reaper": 1, "consumer:1": 11, "consumer:2": 12, "consumer:3": 13, "spare:1": 61}

// A supervisor is supervisord on the shipped files, as they are, in the site's folder.
type supervisor struct {
	*daemon
	intake      string
	metricsPort int
}

func (s *site) deployFile(name string) string {
	s.Helper()
	text, err := os.ReadFile("../deploy/" + name)
	s.ok(err)
	return string(text)
}

func (s *site) supervise() *supervisor {
	s.Helper()
	v := &supervisor{intake: redistopo.ReserveAddress(s), metricsPort: redistopo.ReservePort(s, slices.Collect(maps.Values(supervisedPorts))...)}
	for _, name := range []string{"supervisord.conf", "duestream.yml"} {
		s.write(name, s.deployFile(name))
	}
	s.env = append(s.env, "PATH="+binaries+":"+os.Getenv("PATH"), "TMPDIR="+s.dir,
		"INTAKE_ADDRESS="+v.intake, "METRICS_PORT="+strconv.Itoa(v.metricsPort), "DUESTREAM_LOG_FORMAT=json")
	s.Cleanup(func() {
		for name := range supervisedPorts {
			if log := v.log(name); s.Failed() || strings.Contains(log, "DATA RACE") {
				s.Errorf("%s wrote:\n%s", name, log[max(len(log)-2000, 0):])
			}
		}
	})
	v.daemon = s.start(s.deployTool("supervisord"), "--nodaemon", "-c", "supervisord.conf")
	return v
}

func (v *supervisor) log(name string) string {
	return v.site.read(strings.ReplaceAll(name, ":", "-") + ".log")
}

func (v *supervisor) control(args ...string) {
	v.site.Helper()
	v.site.run(v.site.deployTool("supervisorctl"), append([]string{"-c", "supervisord.conf"}, args...)...)
}

// pids returns the id of each process that is running.
func (v *supervisor) pids() map[string]string {
	// It fails whenever one is not, as a spare is.
	status, _ := v.site.command(v.site.deployTool("supervisorctl"), "-c", "supervisord.conf", "status").Output()
	pids := map[string]string{}
	for _, match := range regexp.MustCompile(`(?m)^(\S+) +RUNNING +pid (\d+)`).FindAllStringSubmatch(string(status), -1) {
		pids[match[1]] = match[2]
	}
	return pids
}

// awaitReady waits until each process says so on its own port.
func (v *supervisor) awaitReady(names ...string) {
	v.site.Helper()
	for _, name := range names {
		v.site.waitFor(name+" to be ready", func() bool {
			if v.exited() {
				v.site.Fatalf("supervisord exited:\n%s", &v.stdout)
			}
			got, _ := v.site.try(http.MethodGet, fmt.Sprintf("http://127.0.0.1:%d/readyz", v.metricsPort+supervisedPorts[name]), "")
			return got.status == http.StatusOK
		})
	}
}

func (v *supervisor) awaitRunning(count int) (pids map[string]string) {
	v.site.Helper()
	v.site.waitFor(strconv.Itoa(count)+" processes to run", func() bool {
		pids = v.pids()
		return len(pids) == count
	})
	return pids
}

// kill sends SIGKILL to processes, and returns once supervisord has replaced them.
func (v *supervisor) kill(pids map[string]string, names ...string) {
	v.site.Helper()
	v.control(append([]string{"signal", "KILL"}, names...)...)
	for _, name := range names {
		v.site.waitFor(name+" to die", func() bool { return v.site.gone(pids[name]) })
	}
	v.awaitReady(names...)
}

func TestSupervisordKeepsThePipelineWhole(t *testing.T) {
	const concurrency = 10 // as in duestream.yml
	s := newSite(t)
	l := s.newLedger("orders")
	s.env = append(s.env, "ORDERS_URL="+l.url)
	v := s.supervise()
	shipped := []string{"producer", "reaper", "consumer:1", "consumer:2", "consumer:3"}
	v.awaitReady(shipped...)
	s.contains(s.run("duectl", "stats", "--queue", "orders", "--json"), `"capacity":1000000`)

	stopLoad := l.load("http://"+v.intake, 10*time.Millisecond)
	first := v.awaitRunning(len(shipped))
	for _, name := range shipped {
		l.awaitProgress()
		v.kill(first, name)
	}

	before := v.awaitRunning(len(shipped))
	v.control("start", "spare:1")
	v.awaitReady("spare:1")
	after := v.pids()
	before["spare:1"] = after["spare:1"]
	equal(s, after, before)

	// Only with the new replica at work can this many handlers be busy.
	l.occupy(4 * concurrency)
	v.kill(after, "consumer:1", "consumer:2", "consumer:3", "spare:1")
	l.awaitProgress()
	stopLoad()
	l.audit(4 * concurrency)

	last := v.awaitRunning(len(supervisedPorts))
	v.end(syscall.SIGTERM)
	equal(s, len(regexp.MustCompile(`stopped: \S+ \(exit status 0\)`).FindAllString(s.read("supervisord.log"), -1)), len(last))
	for name, pid := range last {
		if !s.gone(pid) {
			t.Errorf("%s was left behind", name)
		}
		for line := range strings.Lines(v.log(name)) {
			decode[struct{ Msg string }](s, line)
		}
		s.contains(v.log(name), `"level":"INFO"`)
	}
}

func TestTheScrapeSampleNamesTheSupervisedPorts(t *testing.T) {
	s := newSite(t)
	s.contains(s.deployFile("supervisord.conf"), "${METRICS_PORT:-7390}")
	for name, offset := range supervisedPorts {
		if !strings.HasPrefix(name, "spare") {
			s.contains(s.deployFile("prometheus.yml"), fmt.Sprintf(`"127.0.0.1:%d"`, 7390+offset))
		}
	}
	for _, name := range []string{"prometheus.yml", "alerts.yml"} {
		s.write(name, s.deployFile(name))
	}
	s.run(s.deployTool("promtool"), "check", "config", "prometheus.yml")
}
