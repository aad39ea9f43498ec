// Package up runs a whole pipeline on this machine, and leaves nothing behind.
package up

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/duestream/duestream/common/service/child"
	"github.com/duestream/duestream/common/service/cliapp"
	"github.com/duestream/duestream/common/service/listen"
	"github.com/duestream/duestream/common/service/redisserver"
)

// Options say where the pipeline lives.
type Options struct {
	Redis     *Redis // nil for one of its own
	Data      string
	Listen    string // empty for the default
	Namespace string
	Config    string // a file for the producer to apply, or empty
}

// Run runs the pipeline until ctx ends, the terminal closes, or one of its processes fails.
func Run(ctx context.Context, options Options) error {
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGHUP, syscall.SIGPIPE)
	defer stop()
	err := run(ctx, options)
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func run(ctx context.Context, options Options) error {
	address, err := intakeAddress(ctx, options.Listen)
	if err != nil {
		return err
	}
	binaries, err := findBinaries(ctx)
	if err != nil {
		return err
	}
	defer binaries.remove()
	redis := options.Redis
	if redis == nil {
		if redis, err = startRedis(ctx, options.Data); err != nil {
			return err
		}
		defer redis.stop()
	}

	// The URL may hold a password, so it stays out of the arguments, which any user can list.
	environment := append(os.Environ(), cliapp.RedisVariable+"="+redis.URL, cliapp.NamespaceVariable+"="+options.Namespace)
	producer := []string{"producer", "serve", "--listen", address}
	if options.Config != "" {
		producer = append(producer, "--config", options.Config)
	}
	processes, ctx := errgroup.WithContext(ctx)
	for _, args := range [][]string{
		{"reaper", "run"},
		{"consumer", "run", "--queue", "default", "--print"},
		producer,
	} {
		processes.Go(func() error { return supervise(ctx, binaries.path(args[0]), args, environment) })
	}
	processes.Go(func() error {
		select {
		case <-redis.exited:
			return errors.New("the private Redis has exited")
		case <-ctx.Done():
			return nil
		}
	})
	if awaitListener(ctx, address) {
		greet(redis, binaries, address, options.Namespace)
	}
	return processes.Wait()
}

// intakeAddress listens for a moment, so that a port in use is an error before anything starts.
func intakeAddress(ctx context.Context, asked string) (string, error) {
	if asked == "" {
		_, defaultPort, _ := strings.Cut(listen.IntakeAddress, ":")
		preferred, _ := strconv.Atoi(defaultPort)
		port, err := redisserver.FreePort(ctx, preferred)
		return "127.0.0.1:" + strconv.Itoa(port), err
	}
	listener, err := listen.Open(ctx, asked, os.Getenv(cliapp.TokenVariable))
	if errors.Is(err, listen.ErrExposed) {
		return "", cliapp.Usagef("%w: set %s", err, cliapp.TokenVariable)
	}
	if err != nil {
		return "", err
	}
	defer listener.Close()
	return listener.Addr().String(), nil
}

// stopGrace is more than any of the three takes to stop.
const stopGrace = 12 * time.Second

// supervise restarts a process that is killed, so that anyone can watch the pipeline survive that.
// One that exits by itself has said why, and would only say so again.
func supervise(ctx context.Context, path string, args, environment []string) error {
	for {
		cmd := exec.Command(path, args[1:]...) //nolint:noctx // ctx asks it to stop, below.
		cmd.Env, cmd.Stdout, cmd.Stderr = environment, os.Stdout, os.Stderr
		process, err := child.Start(cmd)
		if err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return process.Stop(stopGrace)
		case <-process.Done():
		}
		if code := cmd.ProcessState.ExitCode(); code > 0 {
			return fmt.Errorf("the %s failed: %w", args[0], process.Wait())
		}
		fmt.Fprintf(os.Stderr, "The %s was stopped, and starts again.\n", args[0])
	}
}

func awaitListener(ctx context.Context, address string) bool {
	for ctx.Err() == nil {
		if conn, err := new(net.Dialer).DialContext(ctx, "tcp", address); err == nil {
			return conn.Close() == nil
		}
		time.Sleep(10 * time.Millisecond)
	}
	return false
}

func greet(redis *Redis, binaries *binaries, address, namespace string) {
	flags := "--redis " + quote(redis.URL)
	if redis.Shown != redis.URL && strings.ContainsAny(redis.URL, "@?") {
		flags = `--redis "$YOUR_REDIS_URL"`
	}
	if namespace != "due" {
		flags += " --namespace " + quote(namespace)
	}
	var token string
	if os.Getenv(cliapp.TokenVariable) != "" {
		token = ` -H "Authorization: Bearer $` + cliapp.TokenVariable + `"`
	}
	fmt.Fprintf(os.Stderr, `
duestream is up. Ctrl-C stops it.

  Redis     %s%s
  Intake    http://%s
  Consumer  prints the messages of queue "default" here

Try this in another terminal:

  %s send %s --queue default --delay 3s hello

or, from any language:

  curl%[6]s -d hello 'http://%[3]s/v1/queues/default/messages?delay=3s'

`, redis.Shown, redis.note, address, binaries.producerCommand(), flags, token)
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// quote makes text one word of a shell command.
func quote(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
