package store

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// Server is what Redis says of itself. A field is empty if it will not say.
type Server struct {
	Version        string
	EvictionPolicy string
}

// ErrTooOld refuses a Redis that lacks what the scripts need.
var ErrTooOld = errors.New("duestream needs Redis 7.0 or later, or Valkey")

// Server asks Redis about itself. A refusal to answer, as by an ACL, is no error.
func (s *Store) Server(ctx context.Context) (Server, error) {
	info, err := s.rdb.Info(ctx).Result()
	if err = classify(err); errors.Is(err, ErrUnavailable) || redis.IsAuthError(err) || ctx.Err() != nil {
		return Server{}, errors.Join(err, ctx.Err())
	}
	var server Server
	for line := range strings.Lines(info) {
		switch name, value, _ := strings.Cut(strings.TrimSpace(line), ":"); name {
		case "redis_version":
			server.Version = value
		case "maxmemory_policy":
			server.EvictionPolicy = value
		}
	}
	major, _, _ := strings.Cut(server.Version, ".")
	if number, err := strconv.Atoi(major); err == nil && number < 7 {
		return server, fmt.Errorf("%w, and this is Redis %s", ErrTooOld, server.Version)
	}
	return server, nil
}

// Now is the time by Redis's clock, in milliseconds.
func (s *Store) Now(ctx context.Context) (int64, error) {
	now, err := s.rdb.Time(ctx).Result()
	return now.UnixMilli(), classify(err)
}

// BlockingBudget says how many reads may block at once without starving the client's other calls
// of connections, and for how long without meeting its read timeout.
func (s *Store) BlockingBudget() (readers int, block time.Duration) {
	var poolSize int
	var readTimeout time.Duration
	switch rdb := s.rdb.(type) {
	case *redis.Client:
		poolSize, readTimeout = rdb.Options().PoolSize, rdb.Options().ReadTimeout
	case *redis.ClusterClient:
		poolSize, readTimeout = rdb.Options().PoolSize, rdb.Options().ReadTimeout
	}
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
