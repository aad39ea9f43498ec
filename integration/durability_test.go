package integration

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/duestream/duestream/common/mq"
	"github.com/duestream/duestream/common/mqtest"
	"github.com/duestream/duestream/common/service/cli/cliapp"
	"github.com/duestream/duestream/integration/redistopo"
)

const unconfirmedWords = "0 of the 1 replicas to wait for answered: the change may have been made"

// A lagging set-up has a replica that is about to be frozen.
type lagging struct {
	*site
	replica *redistopo.Node
	connect func() redis.UniversalClient
	// behind names a queue on the master of that replica, and apart one on another master if there is one.
	behind, apart func(prefix string) string
}

func TestNothingIsConfirmedWhileAReplicaLags(t *testing.T) {
	t.Parallel()
	t.Run("one master", func(t *testing.T) {
		t.Parallel()
		master := redistopo.Single(t, redistopo.Options{})
		replica := redistopo.Single(t, redistopo.Options{Args: append([]string{"--replicaof"}, strings.Split(master.Addr, ":")...)})
		mqtest.WaitFor(t, "the replica", func() bool { return master.Do("WAIT", 1, 100).Val() == int64(1) })
		anywhere := func(prefix string) string { return prefix }
		l := lagging{topoSite(t, master.URL(), nil), replica, func() redis.UniversalClient { return redis.NewClient(&redis.Options{Addr: master.Addr}) }, anywhere, anywhere}
		l.check()
	})
	t.Run("cluster", func(t *testing.T) {
		t.Parallel()
		cluster := redistopo.NewCluster(t, redistopo.Options{Replicas: 1, FailAfter: redistopo.Tolerant})
		on := func(master *redistopo.Node) func(string) string {
			return func(name string) string {
				for cluster.NodeOf(clusterStream(name, 0)) != master {
					name += "_"
				}
				return name
			}
		}
		connect := func() redis.UniversalClient {
			return redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{cluster.Nodes[0].Addr, cluster.Nodes[1].Addr}})
		}
		l := lagging{topoSite(t, cluster.URL(), nil), cluster.ReplicasOf(cluster.Nodes[1])[0], connect, on(cluster.Nodes[1]), on(cluster.Nodes[2])}
		l.check()
	})
}

func (l lagging) check() {
	l.env = append(l.env, cliapp.WaitReplicasVariable+"=1")
	calls, settled, source, target := l.behind("calls"), l.behind("settled"), l.apart("source"), l.behind("target")
	client, url := l.topoClient(l.connect(), 1), l.prepare(calls, source, target)

	// This handler holds its message until the replica is frozen.
	l.tourPost(url+"/v1/queues/"+settled+"/messages", "x")
	consumer := l.start("consumer", "run", "--queue", settled, "--exec", "touch started; until test -e frozen; do sleep 0.05; done")
	l.waitFor("the handler", func() bool { return l.command("/bin/sh", "-c", "test -e started").Run() == nil })
	changes := l.changes(calls)
	l.replica.Freeze()
	l.write("frozen", "")
	reaper, command := l.start("reaper", "run"), l.start("producer", "send", "--queue", calls, "x")

	var all sync.WaitGroup
	for name, change := range changes {
		all.Go(func() {
			if err := change(); !errors.Is(err, mq.ErrUnavailable) || !strings.Contains(err.Error(), unconfirmedWords) {
				l.Errorf("%s gave %v", name, err)
			}
		})
	}
	refused := l.request(http.MethodPost, url+"/v1/queues/"+calls+"/messages", "x")
	all.Wait()
	equal(l.site, refused.status, http.StatusServiceUnavailable)
	l.contains(refused.body, unconfirmedWords)
	command.await(&command.stderr, "producer: .*"+unconfirmedWords)
	equal(l.site, command.stdout.String(), "")
	consumer.await(&consumer.stderr, "cannot (settle|read).*"+unconfirmedWords)
	reaper.await(&reaper.stderr, "cannot (forward|tend).*"+unconfirmedWords)
	equal(l.site, l.stats(source).Outbox, 1)

	l.replica.Thaw()
	l.waitFor("the outbox to empty", func() bool { return l.stats(source).Outbox == 0 })
	equal(l.site, l.stats(target).Ready, 1)
	equal(l.site, l.drained(settled).Totals.Handled, 1)
	_, err := client.Send(l.Context(), mq.Message{Queue: calls})
	l.ok(err)
}

// prepare leaves messages to change, and a follow-up in an outbox. It returns the URL of a producer.
func (l lagging) prepare(calls, source, target string) string {
	l.Helper()
	_, url := l.serve()
	for _, key := range []string{"cancelled", "moved"} {
		l.tourPost(url+"/v1/queues/"+calls+"/messages?delay=1h&key="+key, "x")
	}
	l.tourPost(url+"/v1/queues/"+source+"/messages", "x")
	client := l.topoClient(l.connect(), 1)
	consumer, err := mq.NewConsumer(client, func(_ context.Context, d *mq.Delivery) error { return d.FollowUp(mq.Message{Queue: target}) },
		mq.ConsumerConfig{Queues: []string{source}})
	l.ok(err)
	defer mqtest.Run(l.T, consumer.Run)()
	l.waitFor("the follow-up", func() bool { return l.stats(source).Outbox == 1 })
	return url
}

// changes each have their own client. A repeat writes nothing, and comes on a connection that has
// written nothing, for which a bare WAIT would answer at once.
func (l lagging) changes(queue string) map[string]func() error {
	l.Helper()
	ctx, eager := l.Context(), l.topoClient(l.connect(), 0)
	send := func(c *mq.Client, key string) error {
		_, err := c.Send(ctx, mq.Message{Queue: queue, Key: key})
		return err
	}
	cancel := func(c *mq.Client, key string) error {
		_, err := c.Cancel(ctx, mq.Ref{Queue: queue, Key: key})
		return err
	}
	l.ok(send(eager, "cancelled-twice"))
	changes := map[string]func() error{}
	for name, change := range map[string]func(*mq.Client) error{
		"a plain send": func(c *mq.Client) error { return send(c, "") },
		"a keyed send": func(c *mq.Client) error { return send(c, "new") },
		"a repeated send": func(c *mq.Client) error {
			return laggingRepeat(send(eager, "twice"), func() error { return send(c, "twice") })
		},
		"a cancel": func(c *mq.Client) error { return cancel(c, "cancelled") },
		"a repeated cancel": func(c *mq.Client) error {
			return laggingRepeat(cancel(eager, "cancelled-twice"), func() error { return cancel(c, "cancelled-twice") })
		},
		"a reschedule": func(c *mq.Client) error {
			_, err := c.Reschedule(ctx, mq.Ref{Queue: queue, Key: "moved"}, mq.After(time.Minute))
			return err
		},
		"a schedule": func(c *mq.Client) error {
			_, err := c.PutSchedules(ctx, mq.Schedule{Queue: queue, Name: "s", Cron: "@yearly"})
			return err
		},
	} {
		client := l.topoClient(l.connect(), 1)
		_, err := client.QueueConfig(ctx, queue)
		l.ok(err)
		changes[name] = func() error { return change(client) }
	}
	return changes
}

func laggingRepeat(first error, again func() error) error {
	if first != nil {
		return fmt.Errorf("the first time, without waiting: %v", first) //nolint:errorlint // It must not pass for the repeat's.
	}
	return again()
}
