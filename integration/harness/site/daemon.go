package site

import (
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/duestream/duestream/common/process/child"
	"github.com/duestream/duestream/common/process/syncbuf"
)

// A Daemon is a process that runs until it is stopped, or the test ends.
type Daemon struct {
	*child.Process
	Site           *Site
	Stdout, Stderr syncbuf.Buffer
}

// Start runs a program in the background.
func (s *Site) Start(program string, args ...string) *Daemon {
	s.Helper()
	return s.StartCommand(s.Command(program, args...))
}

// StartCommand runs a command in the background. If the test fails, the end of the command's log is shown.
func (s *Site) StartCommand(cmd *exec.Cmd) *Daemon {
	s.Helper()
	d := &Daemon{Site: s}
	if cmd.Stderr, cmd.WaitDelay = &d.Stderr, time.Second; cmd.Stdout == nil {
		cmd.Stdout = &d.Stdout
	}
	var err error
	d.Process, err = child.Start(cmd)
	s.OK(err)
	s.Cleanup(func() {
		_ = d.Stop(20 * time.Second)
		if log := d.Stderr.String(); s.Failed() || strings.Contains(log, "DATA RACE") {
			s.Errorf("%q wrote:\n%s", cmd.Args, log[max(len(log)-4000, 0):])
		}
	})
	return d
}

// Await returns the first group of a pattern, or else its match, once that is in the output.
func (d *Daemon) Await(from *syncbuf.Buffer, pattern string) string {
	d.Site.Helper()
	form := regexp.MustCompile(pattern)
	var match []string
	d.Site.WaitFor("output like "+pattern, func() bool {
		exited := d.Exited()
		if match = form.FindStringSubmatch(from.String()); match == nil && exited {
			d.Site.Fatalf("it exited (%v) with no output like %s", d.Wait(), pattern)
		}
		return match != nil
	})
	return match[min(1, len(match)-1)]
}

// Exited reports whether the process has ended.
func (d *Daemon) Exited() bool {
	select {
	case <-d.Done():
		return true
	default:
		return false
	}
}

// End sends a signal to the process alone, and requires a clean exit.
func (d *Daemon) End(signal syscall.Signal) {
	d.Site.Helper()
	d.Site.OK(d.Signal(signal))
	d.Site.WaitFor("the process to exit", d.Exited)
	d.Site.OK(d.Wait())
}

// Serve starts a producer, and returns its URL.
func (s *Site) Serve(args ...string) (*Daemon, string) {
	s.Helper()
	producer := s.Start("producer", append([]string{"serve", "--listen", "127.0.0.1:0"}, args...)...)
	return producer, producer.Await(&producer.Stderr, `listening url=(\S+)`)
}

// Gone reports whether a process has ended, though nobody may have reaped it yet.
func (s *Site) Gone(pid string) bool {
	state, _ := s.Command("/bin/sh", "-c", "ps -o stat= -p "+pid).Output()
	return len(state) == 0 || strings.Contains(string(state), "Z")
}
