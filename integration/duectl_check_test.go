package integration

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/duestream/duestream/common/mq"
	"github.com/duestream/duestream/common/mqtest"
)

// audit runs a check, and gives each finding as "code queue state".
func (s ctlSite) audit(code int, args ...string) (findings []string) {
	s.Helper()
	text, _ := s.exits(code, append([]string{"check", "--json"}, args...)...)
	for _, f := range decode[[]struct {
		Code, Queue, Remedy         string
		Fault, Repairable, Repaired bool
	}](s.site, text) {
		equal(s.site, f.Remedy != "", true)
		state := map[[3]bool]string{{}: "warning", {true}: "fault", {true, true}: "repairable", {true, true, true}: "repaired"}
		findings = append(findings, f.Code+" "+f.Queue+" "+state[[3]bool{f.Fault, f.Repairable, f.Repaired}])
	}
	slices.Sort(findings)
	return findings
}

// awaitCrew returns once a check would miss neither a reaper nor a consumer.
func (s ctlSite) awaitCrew(queues ...string) {
	s.Helper()
	for _, queue := range queues {
		s.waitFor("a reaper and a consumer of "+queue, func() bool { stats := s.snapshot(queue); return stats.ReaperAlive && stats.Consumers > 0 })
	}
}

func TestCheckFindsFaultsInTheSetUp(t *testing.T) {
	s := newCtlSite(t)
	s.send(mq.Message{Queue: "q"}, mq.Message{Queue: "future"})
	s.do("config", "set", "maxmemory-policy", "allkeys-lru", "save", "")
	s.do("hset", "due:{future:0}:meta", "format", "99")
	equal(s.site, s.audit(1, "--repair"),
		[]string{"eviction  fault", "newer_format future fault", "no_consumer q fault", "no_persistence  fault", "no_reaper q fault"})
	s.exits(3, "check", "--queue", "typo")
}

func TestCheckFindsAndRepairsDamage(t *testing.T) {
	s := newCtlSite(t)
	s.do("config", "set", "save", "3600 1")
	s.send(mq.Message{Queue: "a"}, mq.Message{Queue: "a"}, mq.Message{Queue: "b", Key: "stranded"}, mq.Message{Queue: "c", When: mq.After(time.Hour)})
	s.do("xtrim", "due:{a:0}:stream", "maxlen", 1)
	s.do("xgroup", "setid", "due:{b:0}:stream", "due", "$")
	s.do("zadd", "due:{c:0}:dead", 1, "0-1-0-gone")
	mqtest.Consume(t, s.client, func(context.Context, *mq.Delivery) error { return nil }, "a", "b", "c")
	s.awaitCrew("a", "b", "c")

	equal(s.site, s.audit(1), []string{"no_persistence  warning", "orphaned c repairable", "stranded b repairable", "trimmed a repairable"})
	text, log := s.exits(1, "check", "--queue", "b")
	s.shows(text, `\AFAULT: stranded, in queue b\n  problem +\S.*\n  remedy +\S.*\n  --repair +would mend this\n\nwarning: no_persistence\n`)
	s.contains(log, "1 fault, of which --repair would mend 1")
	equal(s.site, s.snapshot("b").Totals.Handled, 0)

	equal(s.site, s.audit(0, "--repair"), []string{"no_persistence  warning", "orphaned c repaired", "stranded b repaired", "trimmed a repaired"})
	equal(s.site, mqtest.WaitUntilDrained(t, s.client, "b").Totals.Handled, 1)
	equal(s.site, s.audit(0), []string{"no_persistence  warning"})
}

func TestCheckIsQuietOnABusyQueue(t *testing.T) {
	s := newCtlSite(t)
	s.do("config", "set", "appendonly", "yes")
	s.ok(s.client.ConfigureQueue(t.Context(), "q", func(c *mq.QueueConfig) {
		c.Shards, c.Capacity, c.Retry = 2, 400, mq.RetryPolicy{MaxAttempts: 2, BackoffMin: time.Millisecond, BackoffMax: time.Millisecond}
	}))
	mqtest.Consume(t, s.client, func(_ context.Context, d *mq.Delivery) error {
		return map[string]error{"0": errors.New("no")}[d.Kind]
	}, "q")
	mqtest.Run(t, func(ctx context.Context) error {
		for n := 0; ctx.Err() == nil; n++ {
			_, err := s.client.SendBatch(ctx, []mq.Message{
				{Queue: "q", Kind: fmt.Sprint(n % 20)},
				{Queue: "q", Key: fmt.Sprint(n % 50), OnConflict: mq.Replace, When: mq.After(time.Duration(n%3) * time.Millisecond)},
			})
			if err != nil && ctx.Err() == nil {
				return err
			}
		}
		return nil
	})
	s.awaitCrew("q")
	for range 3 {
		before := s.snapshot("q").Totals.Handled
		equal(s.site, s.run("duectl", "check"), "Nothing is wrong.\n")
		s.waitFor("more to be handled", func() bool { return s.snapshot("q").Totals.Handled > before+50 })
	}
}

func TestStreamsShowsAnyStreamToAUserWhoMayOnlyRead(t *testing.T) {
	s := newCtlSite(t)
	const binary = "事件\xff\x00\x1b"
	for n := 1; n <= 250; n++ {
		s.do("xadd", "events", fmt.Sprint(n, "-0"), "n", n)
		s.do("xadd", "holed", fmt.Sprint(n, "-0"), "n", n)
	}
	s.do("xadd", binary, "1-0", "z", "\xff", "a\xfe", "two words", "z", "\x1b[2J")
	s.do("xgroup", "create", "events", "billing", "0")
	s.do("xgroup", "create", "holed", "g", "0")
	s.do("xreadgroup", "group", "billing", "worker\xff", "count", 120, "streams", "events", ">")
	s.do("xdel", "holed", "7-0")
	s.do("set", "text", "x")
	s.do("acl", "setuser", "reader", "on", ">secret", "~*", "+@read", "+@connection", "+info")
	s.env = append(s.env, "DUESTREAM_REDIS=redis://reader:secret@"+s.addr)

	list := s.run("duectl", "streams")
	s.shows(list, `^events +250 +250-0 +billing +130 +120 +1\nholed +249 +250-0 +g +unknown +0 +0\n事件\\xff\\x00\\x1b +1 +1-0\n\z`)
	s.shows(s.run("duectl", "streams", "--match", "h*", "--json"), `\A\{"name":"holed","length":249,.*"lag":null,.*\n\z`)
	detail := s.run("duectl", "streams", "events")
	s.shows(detail, `^billing +worker\\xff +120 `)
	s.shows(detail, `^billing +10-0 +worker\\xff +\w+ +1\n\nThat leaves out 110 `)
	equal(s.site, strings.Count(s.run("duectl", "streams", "events", "--group", "billing", "--limit", "0", "--json"), `"consumer_base64":"d29ya2Vy/w=="`), 120)
	s.shows(s.run("duectl", "streams", "events", "--tail", "130"), `\A121-0 n=121\n(.*\n){128}250-0 n=250\n\z`)
	equal(s.site, s.run("duectl", "streams", `事件\xff\x00\x1b`, "--tail", "5"), `1-0 z="\xff" "a\xfe"="two words" z="\x1b[2J"`+"\n")
	s.contains(s.run("duectl", "streams", `事件\xff\x00\x1b`, "--tail", "5", "--json"), `[{"name":"z","value_base64":"/w=="},{"name_base64":"Yf4=","value":"two words"},`)
	_, log := s.exits(4, "streams", "text")
	s.contains(log, "holds a string")
	s.exits(3, "streams", "absent", "--follow")
	s.exits(3, "streams", "events", "--group", "absent")

	for _, protocol := range []string{"2", "3"} {
		follower := s.start("duectl", "streams", "events", "--follow", "--tail", "1", "--redis", "redis://reader:secret@"+s.addr+"?protocol="+protocol)
		follower.await(&follower.stdout, "\n")
		s.do("xadd", "events", "*", "protocol", protocol)
		follower.await(&follower.stdout, `\A.*\n\S+ protocol=`+protocol+"\n")
	}
	refusals, err := s.rdb.ACLLog(t.Context(), 10).Result()
	s.ok(err)
	equal(s.site, refusals, []*redis.ACLLogEntry{})
}
