package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"

	"github.com/redis/go-redis/v9"

	"github.com/duestream/duestream/common/process/redisserver"
)

func startRedis(ctx context.Context) (rdb *redis.Client, stop func(), err error) {
	binary := cmp.Or(os.Getenv("DUESTREAM_TEST_REDIS_SERVER"), redisserver.Find())
	if binary == "" {
		return nil, nil, errors.New("there is no redis-server or valkey-server on PATH")
	}
	server, err := redisserver.Start(ctx, binary, os.TempDir(), 0)
	if err != nil {
		return nil, nil, err
	}
	// Flushing a million keys can outlast the default timeout.
	rdb = redis.NewClient(&redis.Options{Addr: server.Addr, ReadTimeout: -1})
	return rdb, func() {
		rdb.Close()
		server.Close()
	}, nil
}

func describeMachine(ctx context.Context) (string, error) {
	rdb, stop, err := startRedis(ctx)
	if err != nil {
		return "", err
	}
	defer stop()
	info := rdb.InfoMap(ctx, "server")
	server := "Redis " + info.Item("Server", "redis_version")
	if version := info.Item("Server", "valkey_version"); version != "" {
		server = "Valkey " + version
	}
	return fmt.Sprintf("%s, %s, %d cores", server, runtime.Version(), runtime.NumCPU()), info.Err()
}
