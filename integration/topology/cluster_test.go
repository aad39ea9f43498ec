package topology

import (
	"fmt"
	"hash/crc32"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/duestream/duestream/common/mq"
	"github.com/duestream/duestream/integration/harness/redistopo"
	"github.com/duestream/duestream/integration/harness/site"
)

const clusterShards = 6

func clusterStream(queue string, shard int) string {
	return fmt.Sprintf("due:{%s:%d}:stream", queue, shard)
}

// clusterKey finds a key for a shard, by the rule in docs/format.md.
func clusterKey(prefix string, shard int) string {
	for n := 0; ; n++ {
		if key := fmt.Sprint(prefix, "-", n); int(crc32.ChecksumIEEE([]byte(key))%clusterShards) == shard {
			return key
		}
	}
}

func TestOneQueueSpreadsOverAClusterAndEveryFeatureWorks(t *testing.T) {
	t.Parallel()
	cluster := redistopo.NewCluster(t, redistopo.Options{FailAfter: redistopo.Tolerant})
	s := site.At(t, cluster.URL(), nil)
	tour(s)

	client := s.NewClient(redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{cluster.Nodes[0].Addr}}), 0)
	s.OK(client.ConfigureQueue(t.Context(), "wide", func(c *mq.QueueConfig) { c.Shards = clusterShards }))
	_, err := client.SendBatch(t.Context(), slices.Repeat([]mq.Message{{Queue: "wide"}}, 10*clusterShards))
	s.OK(err)
	used := map[*redistopo.Node]bool{}
	for shard := range clusterShards {
		node := cluster.NodeOf(clusterStream("wide", shard))
		used[node] = true
		site.Equal(s, node.Client.XLen(t.Context(), clusterStream("wide", shard)).Val(), 10)
	}
	site.Equal(s, len(used), len(cluster.Nodes))
	s.Start("consumer", "run", "--queue", "wide", "--print")
	site.Equal(s, s.Drained("wide").Totals.Handled, 10*clusterShards)
}

// A clusterOutage is a pipeline on a Cluster of which one node at a time is down.
type clusterOutage struct {
	*site.Site
	cluster *redistopo.Cluster
	nodes   []*redistopo.Node // of each shard of the queue "wide"
	down    *redistopo.Node

	url                        string
	producer, reaper, consumer *site.Daemon
}

func TestTheOtherShardsFlowWhileANodeIsDown(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string][2]func(*redistopo.Node){
		"killed": {(*redistopo.Node).Kill, (*redistopo.Node).Restart},
		"frozen": {(*redistopo.Node).Freeze, (*redistopo.Node).Thaw},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster := redistopo.NewCluster(t, redistopo.Options{Args: []string{"--appendonly", "yes", "--appendfsync", "no"}})
			o := &clusterOutage{Site: site.At(t, cluster.URL(), nil), cluster: cluster}
			for shard := range clusterShards {
				o.nodes = append(o.nodes, cluster.NodeOf(clusterStream("wide", shard)))
			}
			o.Run("duectl", "set", "--queue", "wide", "--shards", fmt.Sprint(clusterShards), "--bind", "#", "--lease", "2s")
			o.startAll()
			// Among them are the node of shard 0, and that of the list of queues.
			for round, node := range cluster.Nodes {
				o.survive(fmt.Sprint("round", round), node, fault[0], fault[1])
			}
			stats := o.Drained("wide")
			site.Equal(o.Site, stats.Totals.Handled, stats.Totals.Sent)
		})
	}
}

func (o *clusterOutage) startAll() {
	o.Helper()
	o.reaper, o.consumer = o.Start("reaper", "run"), o.Start("consumer", "run", "--queue", "wide", "--print")
	o.producer, o.url = o.Serve()
}

func (o *clusterOutage) survive(round string, node *redistopo.Node, fail, mend func(*redistopo.Node)) {
	o.Helper()
	o.Logf("%s: the node of shard 0 is down: %t; that of the list: %t", round, node == o.nodes[0], node == o.cluster.NodeOf("due:queues"))
	listed := node != o.cluster.NodeOf("due:queues")
	parked := o.send(round+"-parked", "1h")
	o.down = node
	fail(node)

	o.await(o.send(round+"-running", "1ms"))
	o.refuses(round, listed)

	// Timers that are set while no reaper runs must be found by one that starts with the node down.
	o.cluster.WaitMissed()
	_, _ = o.reaper.Kill(), o.consumer.Kill()
	waiting := o.send(round+"-new", "1ms")
	o.producer.End(syscall.SIGTERM)
	o.startAll()
	for i := range 3 {
		body := fmt.Sprint(round, "-unkeyed", i)
		o.Run("producer", "send", "--queue", "wide", body)
		waiting = append(waiting, body)
	}
	o.await(waiting)

	mend(node)
	o.cluster.WaitHealthy()
	o.down = nil
	for _, key := range parked {
		o.WaitFor("a reschedule", func() bool {
			return o.Request(http.MethodPatch, o.url+"/v1/queues/wide/keys/"+key+"?delay=1ms", "").Status == http.StatusOK
		})
	}
	o.await(parked)
}

// send gives each shard that is up a delayed message, whose key is its body, and returns the keys.
func (o *clusterOutage) send(prefix, delay string) (keys []string) {
	o.Helper()
	for shard, node := range o.nodes {
		if key := clusterKey(prefix, shard); node != o.down {
			tourPost(o.Site, o.url+"/v1/queues/wide/messages?key="+key+"&delay="+delay, key)
			keys = append(keys, key)
		}
	}
	return keys
}

func (o *clusterOutage) await(bodies []string) {
	o.Helper()
	for _, body := range bodies {
		o.consumer.Await(&o.consumer.Stdout, `"body":"`+body+`"`)
	}
}

// refuses checks what docs/redis.md says that a node takes with it.
func (o *clusterOutage) refuses(round string, listed bool) {
	o.Helper()
	lost := o.Request(http.MethodGet, o.url+"/v1/queues/wide/keys/"+clusterKey(round, slices.Index(o.nodes, o.down)), "")
	site.Equal(o.Site, lost.Status, http.StatusServiceUnavailable)
	o.Contains(lost.Body, o.down.Addr)

	site.Equal(o.Site, o.Request(http.MethodPost, o.url+"/v1/topics/news/messages", "by-topic").Status == http.StatusCreated, listed)

	stats := o.Start("duectl", "stats", "--queue", "wide")
	o.WaitFor("duectl to exit", stats.Exited)
	if said := stats.Stderr.String(); !strings.Contains(said, o.down.Addr) {
		o.Errorf("duectl stats does not name the node that is down: %s", said)
	}
}

func TestAClusterReplicaTakesOverFromAMasterThatHangs(t *testing.T) {
	t.Parallel()
	cluster := redistopo.NewCluster(t, redistopo.Options{Replicas: 1})
	s := site.At(t, cluster.URL(), nil)
	outliveMaster(s, func() {
		cluster.NodeOf(clusterStream("q", 0)).Freeze()
		cluster.WaitServing()
	})
}
