// Package child runs processes that must not outlive their parent.
package child

import (
	"os"
	"os/exec"
	"time"
)

// Process is a running child.
type Process struct {
	cmd  *exec.Cmd
	done chan struct{}
	err  error
}

// Start runs cmd in its own process group, so that Ctrl-C reaches only the parent, which can then
// stop its children in order. On Linux the child also dies if the parent is killed.
func Start(cmd *exec.Cmd) (*Process, error) {
	isolate(cmd)
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &Process{cmd: cmd, done: make(chan struct{})}
	go func() {
		p.err = cmd.Wait()
		close(p.done)
	}()
	return p, nil
}

// Done is closed once the process has exited.
func (p *Process) Done() <-chan struct{} { return p.done }

// Wait returns how the process exited.
func (p *Process) Wait() error {
	<-p.done
	return p.err
}

// Signal sends a signal to the process alone.
func (p *Process) Signal(signal os.Signal) error { return p.cmd.Process.Signal(signal) }

// Stop asks the process's group to end, kills it after the grace time, and returns how it exited.
func (p *Process) Stop(grace time.Duration) error {
	select {
	case <-p.done:
		return p.err
	default:
	}
	terminateGroup(p.cmd.Process)
	select {
	case <-p.done:
	case <-time.After(grace):
	}
	return p.Kill()
}

// Kill ends the process's group at once, and returns how the process exited.
func (p *Process) Kill() error {
	killGroup(p.cmd.Process)
	return p.Wait()
}
