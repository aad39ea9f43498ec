package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/duestream/duestream/common/internal/retry"
)

var touchScript = joinLua("touch")

// patience is how long a call is repeated while its slot moves or its replicas lag. Every script is
// safe to repeat.
const patience = 5 * time.Second

// call runs the words of a script, and classifies the command's error.
func (s *Store) call(ctx context.Context, script *script, words []any) *redis.Cmd {
	key, _ := words[3].(string)
	cmd, err := onNode(ctx, s, key, ending(script.durable), func(ctx context.Context) (*redis.Cmd, error) {
		return s.persist(ctx, script, words)
	})
	if err != nil {
		cmd = redis.NewCmd(ctx)
		cmd.SetErr(classify(err))
	}
	return cmd
}

// persist repeats a script for as long as that may soon help.
func (s *Store) persist(ctx context.Context, script *script, words []any) (*redis.Cmd, error) {
	var backoff retry.Backoff
	var deadline time.Time
	for {
		cmd := redis.NewCmd(ctx, words...)
		err := s.eval(ctx, script, cmd)
		if err == nil {
			return cmd, nil
		}
		if words[0] == "evalsha" && redis.HasErrorPrefix(err, "NOSCRIPT") {
			words[0], words[1] = "eval", script.source
			continue
		}
		if deadline.IsZero() {
			deadline = time.Now().Add(patience)
		}
		if !worthRepeating(err) || time.Now().After(deadline) || backoff.Wait(ctx) != nil {
			return nil, err
		}
	}
}

func worthRepeating(err error) bool {
	return redis.IsTryAgainError(err) || redirected(err) || errors.Is(err, errUnconfirmed)
}

func redirected(err error) bool {
	_, moved := redis.IsMovedError(err)
	_, asked := redis.IsAskError(err)
	return moved || asked
}

func (s *Store) eval(ctx context.Context, script *script, cmd *redis.Cmd) error {
	cmd.SetFirstKeyPos(3)
	if script.durable && s.waitReplicas > 0 {
		return s.evalAndWait(ctx, cmd)
	}
	return s.rdb.Process(ctx, cmd)
}

var errUnconfirmed = errors.New("the change may have been made, but is not safe from a failover")

// evalAndWait runs a script and then WAIT on one connection, which a cluster client's own pipeline
// would not do.
func (s *Store) evalAndWait(ctx context.Context, cmd *redis.Cmd) error {
	meta, _ := cmd.Args()[4].(string)
	node := s.rdb
	if s.cluster != nil {
		var err error
		if node, err = s.cluster.MasterForKey(ctx, meta); err != nil {
			return err
		}
	}
	pipe := node.Pipeline()
	_ = pipe.Process(ctx, cmd) // It only queues.
	pipe.Eval(ctx, touchScript.source, []string{meta})
	wait := pipe.Do(ctx, "wait", s.waitReplicas, s.waitLimit().Milliseconds())
	if _, err := pipe.Exec(ctx); err != nil {
		if s.cluster != nil && (redirected(err) || errors.Is(classify(err), ErrUnavailable)) {
			s.cluster.ReloadState(ctx)
		}
		return err
	}
	confirmed, err := wait.Int()
	if err == nil && confirmed < s.waitReplicas {
		return fmt.Errorf("%d of the %d replicas to wait for answered: %w", confirmed, s.waitReplicas, errUnconfirmed)
	}
	return err
}

// waitLimit keeps WAIT well within the read timeout, at which go-redis would run it all again.
func (s *Store) waitLimit() time.Duration {
	if _, timeout := s.connections(); timeout > 0 {
		return max(min(time.Second, timeout/3), time.Millisecond)
	}
	return time.Second
}
