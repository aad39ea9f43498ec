package integration

import (
	"bytes"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/duestream/duestream/common/process/child"
)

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

// gone reports whether a process has ended, though nobody may have reaped it yet.
func (s *site) gone(pid string) bool {
	state, _ := s.command("/bin/sh", "-c", "ps -o stat= -p "+pid).Output()
	return len(state) == 0 || strings.Contains(string(state), "Z")
}
