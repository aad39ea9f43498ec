package mq_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/duestream/duestream/common/mq"
)

// series are by name and then the values of the labels, less those that never vary. Of a histogram they have the count.
type series map[string]float64

func (s series) named(prefix string) series {
	found := series{}
	for name, value := range s {
		if rest, ok := strings.CutPrefix(name, prefix+" "); ok {
			found[rest] = value
		}
	}
	return found
}

func (s series) put(name string, labels attribute.Set, value float64) {
	for _, label := range labels.ToSlice() {
		if label.Key != "messaging.system" && !strings.HasPrefix(string(label.Key), "messaging.operation.") {
			name += " " + label.Value.AsString()
		}
	}
	s[name] = value
}

func (r *rig) recordMetrics() (collect func() series) {
	r.Helper()
	reader := sdkmetric.NewManualReader()
	r.observe(nil, sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader), sdkmetric.WithCardinalityLimit(0)))
	return func() series {
		var data metricdata.ResourceMetrics
		r.ok(reader.Collect(r.Context(), &data))
		all := series{}
		for _, scope := range data.ScopeMetrics {
			for _, m := range scope.Metrics {
				all.add(m)
			}
		}
		return all
	}
}

func (s series) add(m metricdata.Metrics) {
	switch data := m.Data.(type) {
	case metricdata.Sum[int64]:
		for _, point := range data.DataPoints {
			s.put(m.Name, point.Attributes, float64(point.Value))
		}
	case metricdata.Gauge[float64]:
		for _, point := range data.DataPoints {
			s.put(m.Name, point.Attributes, point.Value)
		}
	case metricdata.Histogram[float64]:
		for _, point := range data.DataPoints {
			s.put(m.Name, point.Attributes, float64(point.Count))
		}
	}
}

func TestMetricsCountEachWayThatAnAttemptEnds(t *testing.T) {
	r := newRig(t)
	collect := r.recordMetrics()
	calls, stop := r.intercept(mq.ConsumerConfig{Grace: -1})
	for _, result := range []error{nil, mq.RetryAfter(errors.New("later"), time.Hour), mq.Snooze(time.Hour), mq.Permanent(errors.New("no"))} {
		r.send(mq.Message{})
		receive(r, calls).result <- result
	}
	r.send(mq.Message{Key: "k"})
	cancelled := receive(r, calls)
	_, err := r.Cancel(r.Context(), mq.Ref{Queue: queue, Key: "k"})
	r.ok(err)
	receive(r, cancelled.ctx.Done())
	cancelled.result <- context.Cause(cancelled.ctx)
	r.waitFor("five outcomes", func() bool {
		var sum float64
		for count := range maps.Values(collect().named("duestream.attempts")) {
			sum += count
		}
		return sum == 5
	})
	r.send(mq.Message{})
	receive(r, calls)
	stop()

	got := collect()
	equal(r, got.named("duestream.attempts"), series{"handled q": 1, "retried q": 1, "snoozed q": 1, "died q": 1, "cancelled q": 1, "returned q": 1, "lease_lost q": 0})
	equal(r, got.named("messaging.process.duration"), series{"q": 2, "error q": 1, "rejected q": 1, "interrupted q": 1})
	for _, name := range []string{"duestream.lateness", "messaging.client.consumed.messages", "messaging.client.sent.messages", "messaging.client.operation.duration"} {
		equal(r, got.named(name), series{"q": 6})
	}
}

func TestSendsAreCountedByQueueAndError(t *testing.T) {
	r := newRig(t)
	collect := r.recordMetrics()
	r.configure(mq.QueueConfig{Capacity: 2, Bindings: []string{"order.#"}})
	_, err := r.SendBatch(r.Context(), []mq.Message{
		{Topic: "order.42"}, {Queue: queue}, {Queue: queue, NoWait: true}, {Topic: "nowhere"}, {Queue: "no name"}, {Queue: "b"}, {Queue: "b"},
	})
	r.fails(err, mq.ErrFull, "3 of 7")
	equal(r, collect().named("messaging.client.sent.messages"), series{"q": 2, "full q": 1, "no_route": 1, "invalid (other)": 1, "b": 2})
}

func TestMadeUpQueuesCannotCrowdTheMetrics(t *testing.T) {
	r := newRig(t)
	collect := r.recordMetrics()
	r.send(mq.Message{})
	receive(r, r.collect(mq.ConsumerConfig{}))
	for i := range 510 {
		r.send(mq.Message{Queue: fmt.Sprint("made-up-", i)})
	}
	sent := collect().named("messaging.client.sent.messages")
	equal(r, []float64{float64(len(sent)), sent["q"], sent["(other)"]}, []float64{201, 1, 311})

	r.reap()
	var got series
	r.waitFor("a whole report", func() bool { got = collect(); return got["duestream.queues.readable"] == 1 })
	equal(r, len(got.named("duestream.queue.demand")), 500)
	equal(r, got["duestream.queues.omitted"], 11)
	equal(r, got["duestream.queue.events sent q"], 1)
}

func TestAReaperReportsOnlyWhatItHasJustRead(t *testing.T) {
	r := newRig(t)
	collect := r.recordMetrics()
	r.sendMany(3, mq.Message{})
	r.sendMany(2, mq.Message{When: mq.After(time.Hour)})
	stops := []func(){r.reap(), r.reap()}
	var got series
	r.waitFor("the queue to be tended", func() bool { got = collect(); return got["duestream.queue.reaper_alive q"] == 1 })
	equal(r, got.named("duestream.queue.messages"), series{"q ready": 3, "q scheduled": 2, "q running": 0, "q dead": 0, "q outbox": 0})
	equal(r, []float64{got["duestream.queue.demand q"], got["duestream.queue.events sent q"], got["duestream.queue.consumers q"]}, []float64{3, 5, 0})

	r.configure(mq.QueueConfig{Paused: true})
	got = collect()
	equal(r, []series{got.named("duestream.queue.demand"), got.named("duestream.queue.paused")}, []series{{"q": 0}, {"q": 1}})

	r.link.Cut()
	got = collect()
	maps.DeleteFunc(got, func(name string, _ float64) bool { return !strings.HasPrefix(name, "duestream.queue") })
	equal(r, got, series{"duestream.queues.readable": 0})
	r.link.Mend()

	// Whichever of the two goes first, the other reports.
	for _, stop := range stops {
		r.waitFor("a report", func() bool { return collect()["duestream.queue.events sent q"] == 5 })
		stop()
	}
	equal(r, collect().named("duestream.queue.demand"), nil)
}
