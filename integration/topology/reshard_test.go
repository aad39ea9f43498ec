package topology

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/duestream/duestream/common/mq"
	"github.com/duestream/duestream/integration/harness/redistopo"
	"github.com/duestream/duestream/integration/harness/site"
)

func TestDeletingAndShrinkingOnACluster(t *testing.T) {
	t.Parallel()
	cluster := newReshardCluster(t)
	run := func(name string, test func(*reshardRig)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(cluster.newRig(t))
		})
	}
	run("an old copy does not bring back a shard while shard 0 is away", oldCopyBringsNoShardBack)
	run("new bindings are not confirmed while the list is away", bindingsNeedTheList)
	run("a leftover shard does not stop sends while shard 0 is away", leftoverShardStopsNoSend)
	run("a delete takes leftover shards beyond a gap", deleteTakesLeftoversBeyondAGap)
	run("a leftover shard 1 does not bring back a deleted queue", leftoverBringsNoQueueBack)
	for shard := range cluster.Nodes {
		for lost, losesReply := range map[string]bool{"call": false, "reply": true} {
			run(fmt.Sprintf("a delete loses each %s of the node of shard %d", lost, shard), func(r *reshardRig) {
				r.cutAtEachCall(shard, losesReply, r.delete, deleteCanBeFinished)
			})
			run(fmt.Sprintf("a shrink loses each %s of the node of shard %d", lost, shard), func(r *reshardRig) {
				r.cutAtEachCall(shard, losesReply, r.shrink, shrinkCanBeFinished)
			})
		}
	}
}

func oldCopyBringsNoShardBack(r *reshardRig) {
	r.createQueue(clusterShards)
	saved, err := r.direct.Dump(r.Context(), r.meta(1)).Result()
	r.OK(err)
	r.OK(r.shrink(r.newClient()))
	// A failover can lose the last writes, and leave a copy that still counts all the shards.
	r.OK(r.direct.RestoreReplace(r.Context(), r.meta(1), 0, saved).Err())

	sender, _ := r.newCutClient(0, fromTheStart)
	message := mq.Message{Queue: r.queue, Key: clusterKey("key", 2)}
	_, err = sender.Send(r.Context(), message)
	site.Equal(r.Site, r.storedShards(), []int{0, 1})
	r.unavailable(err)
	r.nothingIsStranded(r.newClient())
}

func bindingsNeedTheList(r *reshardRig) {
	r.createQueue(2)
	rebind := func(c *mq.QueueConfig) { c.Shards, c.Bindings = 1, []string{"news"} }
	operator, _ := r.newCutClient(shardBesideList, fromTheStart)
	for range 2 { // The repeat changes nothing in shard 0.
		r.unavailable(operator.ConfigureQueue(r.Context(), r.queue, rebind))
	}

	r.OK(r.newClient().ConfigureQueue(r.Context(), r.queue, rebind))
	_, err := r.newClient().Send(r.Context(), mq.Message{Topic: "news", Key: "key", Body: []byte("by-topic")})
	r.OK(err)
	found, err := r.newClient().Get(r.Context(), mq.Ref{Queue: r.queue, Key: "key"})
	r.OK(err)
	site.Equal(r.Site, string(found.Body), "by-topic")
}

func leftoverShardStopsNoSend(r *reshardRig) {
	r.createQueue(clusterShards)
	operator, _ := r.newCutClient(2, fromAction("retire"))
	r.unavailable(r.shrink(operator))
	site.Equal(r.Site, r.direct.HExists(r.Context(), r.meta(2), "locked_until").Val(), true)

	sender, _ := r.newCutClient(0, fromTheStart)
	site.Equal(r.Site, r.sendAndFind(sender, clusterKey("key", 1))[:2], "1-")
}

func deleteTakesLeftoversBeyondAGap(r *reshardRig) {
	r.createQueue(clusterShards)
	operator, _ := r.newCutClient(5, fromAction("retire"))
	r.unavailable(r.shrink(operator))
	r.OK(r.delete(r.newClient()))
	site.Equal(r.Site, r.storedShards(), nil)
}

func leftoverBringsNoQueueBack(r *reshardRig) {
	r.createQueue(2)
	operator, _ := r.newCutClient(1, fromAction("retire"))
	r.unavailable(operator.ConfigureQueue(r.Context(), r.queue, func(c *mq.QueueConfig) { c.Shards = 1 }))
	r.unavailable(r.delete(operator))
	r.OK(r.delete(r.newClient()))
	_, err := r.newClient().QueueConfig(r.Context(), r.queue)
	site.Equal(r.Site, errors.Is(err, mq.ErrNotFound), true)
}

func deleteCanBeFinished(r *reshardRig, sender *mq.Client, failed bool) {
	if failed {
		r.nothingIsStranded(sender)
		r.OK(r.delete(r.newClient()))
	}
	site.Equal(r.Site, r.keys("*"), nil)
}

func shrinkCanBeFinished(r *reshardRig, sender *mq.Client, failed bool) {
	if failed {
		r.nothingIsStranded(sender)
		r.OK(r.shrink(r.newClient()))
	}
	site.Equal(r.Site, r.shards(), 2)
	r.nothingIsStranded(sender)
	site.Equal(r.Site, r.storedShards(), []int{0, 1})
}

// A reshardCluster is shared by tests that each have a namespace. Its nodes stay up, and are away only
// for the clients that are cut off from them.
type reshardCluster struct {
	*redistopo.Cluster
	direct     *redis.ClusterClient
	queue      string // has its shards 0, 1 and 2 on different nodes
	namespaces atomic.Int64
}

// shardBesideList is on the node of the list of queues, which a queue of two shards so needs for nothing else.
const shardBesideList = 2

func newReshardCluster(t *testing.T) *reshardCluster {
	t.Helper()
	c := &reshardCluster{Cluster: redistopo.NewCluster(t, redistopo.Options{FailAfter: redistopo.Tolerant})}
	c.direct = redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{c.Nodes[0].Addr}})
	t.Cleanup(func() { c.direct.Close() })
	for n := range 100 {
		c.queue = fmt.Sprint("q", n)
		used := map[*redistopo.Node]bool{}
		for shard := range c.Nodes {
			used[c.NodeOf(clusterStream(c.queue, shard))] = true
		}
		if len(used) == len(c.Nodes) {
			return c
		}
	}
	t.Fatal("no name spreads a queue's first shards over all the nodes")
	return nil
}

type reshardRig struct {
	*site.Site
	*reshardCluster
	namespace string
}

func (c *reshardCluster) newRig(t *testing.T) *reshardRig {
	t.Helper()
	return &reshardRig{Site: &site.Site{T: t}, reshardCluster: c}
}

// createQueue moves to a new namespace, and makes the queue there.
func (r *reshardRig) createQueue(shards int) {
	r.Helper()
	for {
		r.namespace = fmt.Sprint("ns", r.namespaces.Add(1))
		if r.addrOf(r.namespace+":queues") == r.addrOf(r.meta(shardBesideList)) {
			break
		}
	}
	r.OK(r.newClient().ConfigureQueue(r.Context(), r.queue, func(c *mq.QueueConfig) { c.Shards = shards }))
}

func (r *reshardRig) shrink(client *mq.Client) error {
	return client.ConfigureQueue(r.Context(), r.queue, func(c *mq.QueueConfig) { c.Shards = 2 })
}

func (r *reshardRig) delete(client *mq.Client) error {
	return mq.NewInspector(client).DeleteQueue(r.Context(), r.queue)
}

// cutAtEachCall runs a command on a new queue once for each call that it makes to the node of a shard,
// with that node away from that call on. It gives check a sender that knew the queue before.
func (r *reshardRig) cutAtEachCall(shard int, losesReply bool, command func(*mq.Client) error, check func(r *reshardRig, sender *mq.Client, failed bool)) {
	for n := int64(1); ; n++ {
		r.createQueue(clusterShards)
		sender := r.newClient()
		_, err := sender.QueueConfig(r.Context(), r.queue)
		r.OK(err)

		operator, cut := r.newCutClient(shard, fromCall(n))
		cut.losesReply = losesReply
		err = command(operator)
		r.Logf("away from call %d: %v", n, err)
		if err != nil {
			r.unavailable(err)
			r.expireLock()
		}
		check(r, sender, err != nil)
		if !cut.away.Load() {
			r.OK(err)
			site.Equal(r.Site, n > 1, true)
			return
		}
	}
}

// expireLock saves waiting for the lock that a failed command has left on shard 0.
func (r *reshardRig) expireLock() {
	r.Helper()
	if r.direct.HExists(r.Context(), r.meta(0), "locked_until").Val() {
		r.OK(r.direct.HSet(r.Context(), r.meta(0), "locked_until", 1).Err())
	}
}

// nothingIsStranded sends to each shard that the queue ever had, and leaves the queue empty again.
func (r *reshardRig) nothingIsStranded(sender *mq.Client) {
	r.Helper()
	// From the last, since a refusal by shard 0 would bring the sender up to date at once.
	for shard := clusterShards - 1; shard >= 0; shard-- {
		id := r.sendAndFind(sender, clusterKey("key", shard))
		_, err := sender.Cancel(r.Context(), mq.Ref{Queue: r.queue, ID: id})
		r.OK(err)
	}
}

// sendAndFind returns the ID of a message that a new client has found where the sender put it.
func (r *reshardRig) sendAndFind(sender *mq.Client, key string) string {
	r.Helper()
	receipt, err := sender.Send(r.Context(), mq.Message{Queue: r.queue, Key: key})
	r.OK(err)
	found, err := r.newClient().Get(r.Context(), mq.Ref{Queue: r.queue, Key: key})
	r.OK(err)
	site.Equal(r.Site, found.ID, receipt.ID)
	return receipt.ID
}

func (r *reshardRig) unavailable(err error) {
	r.Helper()
	if !errors.Is(err, mq.ErrUnavailable) {
		r.Fatalf("got %v, want %v", err, mq.ErrUnavailable)
	}
}

func (r *reshardRig) shards() int {
	r.Helper()
	config, err := r.newClient().QueueConfig(r.Context(), r.queue)
	r.OK(err)
	return config.Shards
}

// storedShards are those that have any key in Redis.
func (r *reshardRig) storedShards() (shards []int) {
	r.Helper()
	for shard := range clusterShards {
		if len(r.keys("{"+r.queue+":"+strconv.Itoa(shard)+"}:*")) > 0 {
			shards = append(shards, shard)
		}
	}
	return shards
}

func (r *reshardRig) keys(pattern string) (keys []string) {
	r.Helper()
	for _, node := range r.Nodes {
		found, err := node.Client.Keys(r.Context(), r.namespace+":"+pattern).Result()
		r.OK(err)
		keys = append(keys, found...)
	}
	return keys
}

func (r *reshardRig) meta(shard int) string {
	return fmt.Sprintf("%s:{%s:%d}:meta", r.namespace, r.queue, shard)
}

func (r *reshardRig) addrOf(key string) string {
	r.Helper()
	node, err := r.direct.MasterForKey(r.Context(), key)
	r.OK(err)
	return node.Options().Addr
}

// newClient knows nothing of the queue yet, and reaches every node.
func (r *reshardRig) newClient() *mq.Client { return r.clientOn(r.direct) }

// newCutClient loses the node of a shard for good, at the first script for it that startsAt accepts.
func (r *reshardRig) newCutClient(shard int, startsAt func(redis.Cmder) bool) (*mq.Client, *nodeCut) {
	cut, addr := &nodeCut{startsAt: startsAt}, r.addrOf(r.meta(shard))
	rdb := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{r.Nodes[0].Addr}, MaxRedirects: -1})
	rdb.OnNewNode(func(node *redis.Client) {
		if node.Options().Addr == addr {
			node.AddHook(cut)
		}
	})
	r.Cleanup(func() {
		cut.away.Store(false) // Else the client would go on pinging the node.
		rdb.Close()
	})
	return r.clientOn(rdb), cut
}

func (r *reshardRig) clientOn(rdb *redis.ClusterClient) *mq.Client {
	r.Helper()
	client, err := mq.New(rdb, mq.Config{Namespace: r.namespace, Logger: slog.New(slog.DiscardHandler)})
	r.OK(err)
	return client
}

func fromTheStart(redis.Cmder) bool { return true }

func fromAction(action string) func(redis.Cmder) bool {
	return func(cmd redis.Cmder) bool { return slices.Contains(cmd.Args(), any(action)) }
}

func fromCall(n int64) func(redis.Cmder) bool {
	var calls atomic.Int64
	return func(redis.Cmder) bool { return calls.Add(1) == n }
}

// A nodeCut is a hook on the client of one node. It fails pings too, so that the node counts as down.
type nodeCut struct {
	startsAt   func(redis.Cmder) bool
	losesReply bool // The node still runs the script at which the cut starts.
	away       atomic.Bool
}

func (c *nodeCut) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if cmd.Name() == "evalsha" && c.startsAt(cmd) {
			if c.losesReply {
				_ = next(ctx, cmd)
			}
			c.away.Store(true)
		}
		if c.away.Load() {
			return &net.OpError{Op: "read", Net: "tcp", Err: syscall.ECONNRESET}
		}
		return next(ctx, cmd)
	}
}

func (*nodeCut) DialHook(next redis.DialHook) redis.DialHook { return next }

func (*nodeCut) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}
