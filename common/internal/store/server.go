package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// Server is what Redis says of itself. A field is empty if it will not say.
type Server struct {
	Addr           string // of a cluster's node
	Version        string
	EvictionPolicy string
	MaxMemory      string
	Clustered      string // "0" or "1"
	AppendOnly     string // "0" or "1"
	// Snapshots is set only by Masters: whether it has save points, if it will say.
	Snapshots *bool
}

// ErrTooOld refuses a Redis that lacks what the scripts need.
var ErrTooOld = errors.New("duestream needs Redis 7.0 or later, or Valkey")

var errNodeOfCluster = errors.New("this Redis is a node of a cluster: reach it by a redis+cluster:// URL, or a redis.ClusterClient")

// Server asks Redis, or any node of a cluster, about itself. A refusal to answer, as by an ACL, is no error.
func (s *Store) Server(ctx context.Context) (Server, error) {
	server, err := onAnyNode(ctx, s, func(rdb redis.UniversalClient) (Server, error) { return describeServer(ctx, rdb) })
	if server.Clustered == "1" && s.cluster == nil {
		return server, errNodeOfCluster
	}
	return server, classify(err)
}

func describeServer(ctx context.Context, rdb redis.UniversalClient) (Server, error) {
	info, err := rdb.Info(ctx).Result()
	if err != nil && !redis.IsPermissionError(err) && !redis.HasErrorPrefix(err, "unknown command") {
		return Server{}, err
	}
	var server Server
	fields := map[string]*string{
		"redis_version": &server.Version, "maxmemory_policy": &server.EvictionPolicy,
		"maxmemory": &server.MaxMemory, "aof_enabled": &server.AppendOnly, "cluster_enabled": &server.Clustered,
	}
	for line := range strings.Lines(info) {
		if name, value, _ := strings.Cut(strings.TrimSpace(line), ":"); fields[name] != nil {
			*fields[name] = value
		}
	}
	major, _, _ := strings.Cut(server.Version, ".")
	if number, err := strconv.Atoi(major); err == nil && number < 7 {
		return server, fmt.Errorf("%w, and this is Redis %s", ErrTooOld, server.Version)
	}
	return server, nil
}

// Masters describes each server that holds data. With an error, it returns those that answered.
func (s *Store) Masters(ctx context.Context) ([]Server, error) {
	servers, err := fromEachMaster(ctx, s, func(rdb redis.UniversalClient, addr string) ([]Server, error) {
		server, err := describeServer(ctx, rdb)
		if err != nil {
			return nil, classify(err)
		}
		if config, err := rdb.ConfigGet(ctx, "save").Result(); err == nil && len(config) > 0 {
			server.Snapshots = new(config["save"] != "")
		}
		server.Addr = addr
		return []Server{server}, nil
	})
	slices.SortFunc(servers, func(a, b Server) int { return strings.Compare(a.Addr, b.Addr) })
	return servers, err
}

// Now is the time by Redis's clock, in milliseconds.
func (s *Store) Now(ctx context.Context) (int64, error) {
	now, err := onAnyNode(ctx, s, func(rdb redis.UniversalClient) (time.Time, error) { return rdb.Time(ctx).Result() })
	return now.UnixMilli(), classify(err)
}

// BlockingBudget says how many reads may block at once without starving the client's other calls
// of connections, and for how long without meeting its read timeout.
func (s *Store) BlockingBudget() (readers int, block time.Duration) {
	poolSize, readTimeout := s.connections()
	// Nothing interrupts a blocked read, so this is also how long an idle consumer takes to stop.
	block = 500 * time.Millisecond
	if readTimeout > 0 {
		block = min(block, readTimeout/4)
	}
	// Redis ends a block only on its 100 ms tick, which a short read timeout would not survive.
	if block < 100*time.Millisecond {
		return 0, 0
	}
	return min(poolSize/4, 4), block
}

func (s *Store) connections() (poolSize int, readTimeout time.Duration) {
	switch rdb := s.rdb.(type) {
	case *redis.Client:
		return rdb.Options().PoolSize, rdb.Options().ReadTimeout
	case *redis.ClusterClient:
		return rdb.Options().PoolSize, rdb.Options().ReadTimeout
	}
	return 0, 0
}
