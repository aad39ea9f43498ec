package redisurl

import (
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/redis/go-redis/v9"
)

// passThrough is a hook that changes nothing, for others to build on.
type passThrough struct{}

func (passThrough) DialHook(next redis.DialHook) redis.DialHook          { return next }
func (passThrough) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }

func (passThrough) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

// dialFaults makes a TLS handshake that times out a fault of the network. It comes as a bare deadline,
// as if the caller had given up, and would end a daemon that should wait.
type dialFaults struct{ passThrough }

func (dialFaults) DialHook(next redis.DialHook) redis.DialHook {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := next(ctx, network, addr)
		if _, marked := errors.AsType[*net.OpError](err); !marked && errors.Is(err, context.DeadlineExceeded) {
			err = &net.OpError{Op: "dial", Net: network, Err: fmt.Errorf("%s did not answer in time: %v", addr, err)} //nolint:errorlint // It must not pass for the caller's deadline.
		}
		return conn, err
	}
}
