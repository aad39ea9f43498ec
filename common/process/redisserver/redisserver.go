// Package redisserver runs a private Redis or Valkey on the loopback interface.
package redisserver

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/duestream/duestream/common/process/child"
)

// Find returns the path of redis-server or valkey-server on PATH, or "" if there is neither.
func Find() string {
	for _, name := range []string{"redis-server", "valkey-server"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	return ""
}

// Server is a server that is ready for connections.
type Server struct {
	*child.Process
	Addr string
}

// URL is the server's address as --redis takes it.
func (s *Server) URL() string { return "redis://" + s.Addr }

// Close gives the server time to finish writing its files.
func (s *Server) Close() error { return s.Stop(30 * time.Second) }

// FreePort returns the preferred loopback port if nothing listens on it, and else any that is free.
func FreePort(ctx context.Context, preferred int) (int, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:"+strconv.Itoa(preferred))
	if err != nil && preferred != 0 {
		return FreePort(ctx, 0)
	}
	if err != nil {
		return 0, err
	}
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port, nil //nolint:forcetypeassert // It listens on TCP.
}

var errPortTaken = errors.New("the port is taken")

// Start runs a server with its files in dir, on the preferred port if that is free. It saves
// nothing, unless the further arguments say so.
func Start(ctx context.Context, binary, dir string, preferredPort int, args ...string) (*Server, error) {
	for tries := 1; ; tries++ {
		port, err := FreePort(ctx, preferredPort)
		if err != nil {
			return nil, err
		}
		server, err := StartOn(ctx, binary, dir, port, args...)
		// Another process can take the port between the look and the start.
		if !errors.Is(err, errPortTaken) || tries == 5 {
			return server, err
		}
	}
}

// StartOn is like Start, but takes no other port.
func StartOn(ctx context.Context, binary, dir string, port int, args ...string) (*Server, error) {
	return run(ctx, binary, port, append([]string{"--dir", dir, "--save", ""}, args...))
}

// StartSentinel runs a Sentinel, which keeps its state in its config file.
func StartSentinel(ctx context.Context, binary, config string, port int, args ...string) (*Server, error) {
	return run(ctx, binary, port, append([]string{"--sentinel"}, args...), config)
}

func run(ctx context.Context, binary string, port int, options []string, config ...string) (*Server, error) {
	log, logWriter, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	args := slices.Concat(config, []string{"--bind", "127.0.0.1", "--port", strconv.Itoa(port)}, options)
	cmd := exec.Command(binary, args...) //nolint:noctx // The server outlives ctx, which bounds only its start.
	cmd.Stdout, cmd.Stderr = logWriter, logWriter
	process, err := child.Start(cmd)
	logWriter.Close()
	if err != nil {
		log.Close()
		return nil, err
	}

	ready := make(chan error, 1)
	go func() {
		defer log.Close()
		ready <- awaitReady(log)
		_, _ = io.Copy(io.Discard, log) // A full pipe would stall the server.
	}()
	select {
	case err = <-ready:
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		_ = process.Kill() // Its log says more than its exit status.
		return nil, fmt.Errorf("%s did not start: %w", binary, err)
	}
	return &Server{Process: process, Addr: "127.0.0.1:" + strconv.Itoa(port)}, nil
}

// awaitReady reads the log rather than trying the port, where another server might answer.
func awaitReady(log io.Reader) error {
	var last []string
	for lines := bufio.NewScanner(log); lines.Scan(); {
		switch line := lines.Text(); {
		case strings.Contains(line, "Ready to accept connections"), strings.Contains(line, "Sentinel ID is"):
			return nil
		case strings.Contains(line, "Address already in use"):
			return errPortTaken
		default:
			last = append(last[max(len(last)-3, 0):], line)
		}
	}
	return fmt.Errorf("its log ends: %s", strings.Join(last, " | "))
}
