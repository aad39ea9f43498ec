package up

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"github.com/alicebob/miniredis/v2"

	"github.com/duestream/duestream/common/process/redisserver"
	"github.com/duestream/duestream/common/service/cli/cliapp"
)

// Redis is the Redis of a pipeline.
type Redis struct {
	cliapp.Connection
	Shown string // without credentials

	note   string
	exited <-chan struct{}
	stop   func()
}

// preferredPort keeps the URL the same from run to run, and clear of a Redis that is installed.
const preferredPort = 7379

func startRedis(ctx context.Context, data string) (*Redis, error) {
	if binary := redisserver.Find(); binary != "" {
		return startPrivate(ctx, binary, data)
	}
	return startEmbedded()
}

func startPrivate(ctx context.Context, binary, data string) (*Redis, error) {
	data, err := filepath.Abs(data)
	if err != nil {
		return nil, err
	}
	lock, err := lockFolder(data)
	if err != nil {
		return nil, err
	}
	server, err := redisserver.Start(ctx, binary, data, preferredPort, "--appendonly", "yes")
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return &Redis{
		Connection: cliapp.Connection{RedisURL: server.URL()}, Shown: server.URL(), note: fmt.Sprintf(", a private %s that saves to %s", filepath.Base(binary), data),
		exited: server.Done(),
		stop: func() {
			if err := errors.Join(server.Close(), lock.Close()); err != nil {
				fmt.Fprintln(os.Stderr, "The private Redis did not stop cleanly:", err)
			}
		},
	}, nil
}

// lockFolder keeps two servers from writing one append-only file.
func lockFolder(folder string) (*os.File, error) {
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return nil, fmt.Errorf("cannot make the data folder: %w", err)
	}
	lock, err := os.Open(folder)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return nil, errors.Join(fmt.Errorf("another duectl up is using %s: stop it, or choose another folder with --data", folder), lock.Close())
	}
	return lock, nil
}

func startEmbedded() (*Redis, error) {
	server := miniredis.NewMiniRedis()
	if server.StartAddr(fmt.Sprintf("127.0.0.1:%d", preferredPort)) != nil {
		if err := server.StartAddr("127.0.0.1:0"); err != nil {
			return nil, err
		}
	}
	url := "redis://" + server.Addr()
	return &Redis{
		Connection: cliapp.Connection{RedisURL: url}, Shown: url, stop: server.Close,
		note: ", an embedded stand-in: nothing is saved.\n            Install redis-server or valkey-server, and messages will outlive a restart.",
	}, nil
}
