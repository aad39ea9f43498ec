// Package redistest gives a test a real Redis of its own, and ways to disturb the link to it.
package redistest

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/testcontainers/testcontainers-go"
	"github.com/testcontainers/testcontainers-go/wait"

	"github.com/duestream/duestream/common/process/redisserver"
)

// The variables that choose the server.
const (
	binaryVariable    = "DUESTREAM_TEST_REDIS_SERVER"
	containerVariable = "DUESTREAM_TEST_CONTAINER"
)

const (
	image        = "redis:7.0"
	startTimeout = 3 * time.Minute // It may have to pull the image.
)

// Start returns the address of an empty Redis that ends with the test. If there is none to be had,
// the test fails: one that was skipped would look like one that passed.
func Start(tb testing.TB) string {
	tb.Helper()
	ctx, cancel := context.WithTimeout(tb.Context(), startTimeout)
	defer cancel()

	binary := cmp.Or(os.Getenv(binaryVariable), redisserver.Find())
	forced := os.Getenv(containerVariable) == "1"
	if binary != "" && !forced {
		server, err := redisserver.Start(ctx, binary, tb.TempDir(), 0)
		if err != nil {
			tb.Fatal(err)
		}
		tb.Cleanup(func() { _ = server.Kill() }) // It reports having been killed.
		return server.Addr
	}

	addr, err := startContainer(ctx, tb)
	if err != nil && forced {
		tb.Fatalf("%s is 1, but Redis did not start in a container: %v", containerVariable, err)
	}
	if err != nil {
		tb.Fatalf("no Redis for the test: put redis-server or valkey-server on PATH, name one in %s, or start a Docker engine (%v)",
			binaryVariable, err)
	}
	return addr
}

func startContainer(ctx context.Context, tb testing.TB) (addr string, err error) {
	tb.Helper()
	// Some ways of having no engine make testcontainers panic.
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("%v", value)
		}
	}()
	container, err := testcontainers.Run(ctx, image,
		testcontainers.WithExposedPorts("6379/tcp"),
		testcontainers.WithWaitStrategy(wait.ForLog("Ready to accept connections"), wait.ForListeningPort("6379/tcp")))
	testcontainers.CleanupContainer(tb, container)
	if err != nil {
		return "", err
	}
	return container.PortEndpoint(ctx, "6379/tcp", "")
}

// Connect returns a client that is closed with the test.
func Connect(tb testing.TB, options *redis.Options) *redis.Client {
	tb.Helper()
	rdb := redis.NewClient(options)
	tb.Cleanup(func() { _ = rdb.Close() }) // The test may have closed it.
	return rdb
}
