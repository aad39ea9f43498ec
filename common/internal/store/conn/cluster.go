package conn

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/duestream/duestream/common/internal/errkind"
)

// ErrNodeDown means that a call was not made, as its node of the cluster does not answer.
var ErrNodeDown = fmt.Errorf("%w: a node of the cluster is down", errkind.ErrUnavailable)

const (
	// A node is pinged once a call to it has failed or taken slowCall, and is down if that takes slowPing.
	slowCall = time.Second
	slowPing = 2 * time.Second
	// A node that is down is pinged at this interval, until nobody has wanted it for forgetNode.
	pingInterval = 100 * time.Millisecond
	forgetNode   = time.Minute
)

// A cluster knows which nodes are down, so that calls to them fail at once. Else whoever works on
// several shards would spend all its time waiting for one.
type cluster struct {
	*redis.ClusterClient
	probes sync.Map // *redis.Client → *probe
}

// A probe pings a node until it answers.
type probe struct {
	judged   chan struct{} // closed when the first ping has ended, or is too slow
	down     atomic.Bool
	wantedAt atomic.Int64
}

// nodeFor returns the master of a key, unless a ping or the cluster itself has found that to be down.
func (c *cluster) nodeFor(ctx context.Context, key string) (*redis.Client, error) {
	node, err := c.MasterForKey(ctx, key)
	switch {
	case errors.Is(err, redis.ErrClusterTopologyUnhealthy):
		return nil, fmt.Errorf("%w: %w", ErrNodeDown, err)
	case err == nil && c.isDown(node):
		return nil, fmt.Errorf("%w: %s", ErrNodeDown, node.Options().Addr)
	}
	return node, err
}

func (c *cluster) isDown(node *redis.Client) bool {
	value, _ := c.probes.Load(node)
	p, ok := value.(*probe)
	if ok {
		p.wantedAt.Store(time.Now().UnixNano())
	}
	return ok && p.down.Load()
}

// answers waits for the verdict of a ping.
func (c *cluster) answers(node *redis.Client) bool {
	value, running := c.probes.LoadOrStore(node, &probe{judged: make(chan struct{})})
	p := value.(*probe) //nolint:forcetypeassert // It holds nothing else.
	if !running {
		p.wantedAt.Store(time.Now().UnixNano())
		go c.watch(node, p)
	}
	<-p.judged
	return !p.down.Load()
}

func (c *cluster) watch(node *redis.Client, p *probe) {
	defer c.probes.Delete(node)
	judge := sync.OnceFunc(func() { close(p.judged) })
	defer judge()
	for time.Since(time.Unix(0, p.wantedAt.Load())) < forgetNode {
		answered := make(chan error, 1)
		go func() { answered <- node.Ping(context.Background()).Err() }()
		for waiting := true; waiting; {
			select {
			case err := <-answered:
				if !unanswered(unlessGivenUp(context.Background(), err)) {
					return
				}
				waiting = false
				time.Sleep(pingInterval)
			case <-time.After(slowPing):
			}
			p.down.Store(true)
			judge()
			c.ReloadState(context.Background()) // A replica may have taken over.
		}
	}
}

// unanswered tells a fault of the network from an error that Redis gave.
func unanswered(err error) bool {
	var reply redis.Error
	return !errors.As(err, &reply) && errors.Is(Classify(err), errkind.ErrUnavailable)
}

// How a call ends when its node is found to be down while it runs.
type ending bool

const (
	leaveBehind ending = false // at once
	waitOut     ending = true  // at its read timeout, as it uses its caller's memory
)

// onNode makes a call that goes to the node of a key.
func onNode[T any](ctx context.Context, c *Conn, key string, end ending, call func(context.Context) (T, error)) (none T, err error) {
	defer func(caller context.Context) { err = unlessGivenUp(caller, err) }(ctx)
	if c.cluster == nil {
		return call(ctx)
	}
	node, err := c.cluster.nodeFor(ctx, key)
	if err != nil {
		return none, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	done := make(chan answer[T], 1)
	go func() { done <- newAnswer(call(ctx)) }()
	slow := time.NewTicker(slowCall)
	defer slow.Stop()
	for {
		select {
		case got := <-done:
			if unanswered(unlessGivenUp(ctx, got.err)) {
				c.cluster.answers(node)
			}
			return got.value, got.err
		case <-slow.C:
			if c.cluster.answers(node) {
				continue
			}
			cancel()
			if end == waitOut {
				if got := <-done; got.err == nil {
					return got.value, nil
				}
			}
			return none, fmt.Errorf("%w: the node %s stopped answering", errkind.ErrUnavailable, node.Options().Addr)
		}
	}
}

type answer[T any] struct {
	value T
	err   error
}

func newAnswer[T any](value T, err error) answer[T] { return answer[T]{value, err} }

// onAnyNode asks several nodes of a cluster, and takes the first answer.
func onAnyNode[T any](ctx context.Context, c *Conn, ask func(redis.UniversalClient) (T, error)) (none T, err error) {
	defer func() { err = unlessGivenUp(ctx, err) }()
	if c.cluster == nil {
		return ask(c.rdb)
	}
	const draws = 32
	asked, answers := map[*redis.Client]bool{}, make(chan answer[T], draws)
	for range draws {
		var node *redis.Client
		node, err = c.cluster.nodeFor(ctx, strconv.Itoa(rand.Int()))
		if err != nil && !errors.Is(err, ErrNodeDown) {
			break
		}
		if err == nil && len(asked) < 3 && !asked[node] {
			asked[node] = true
			go func() { answers <- newAnswer(ask(node)) }()
		}
	}
	for range asked {
		got := <-answers
		err = unlessGivenUp(ctx, got.err)
		if !unanswered(err) {
			return got.value, err
		}
	}
	return none, err
}

// FromEachMaster joins what read gives for each server that holds data. On a cluster it passes the
// node's address and, with an error, returns what the other nodes gave.
func FromEachMaster[T any](ctx context.Context, c *Conn, read func(rdb redis.UniversalClient, addr string) ([]T, error)) ([]T, error) {
	if c.cluster == nil {
		return read(c.rdb, "")
	}
	var mu sync.Mutex
	var all []T
	var failures error
	err := c.cluster.ForEachMaster(ctx, func(_ context.Context, node *redis.Client) error {
		found, err := []T(nil), fmt.Errorf("%w: %s", ErrNodeDown, node.Options().Addr)
		if c.cluster.answers(node) {
			found, err = read(node, node.Options().Addr)
		}
		mu.Lock()
		defer mu.Unlock()
		all, failures = append(all, found...), errors.Join(failures, err)
		return nil
	})
	return all, errors.Join(Classify(err), failures)
}
