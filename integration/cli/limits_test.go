package cli

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/duestream/duestream/common/mq"
	"github.com/duestream/duestream/integration/harness/redistopo"
	"github.com/duestream/duestream/integration/harness/site"
)

const (
	limitMiB     = 1 << 20
	limitCentury = 36525 * 24 * time.Hour
)

// A limitMessage is what every entrance can express.
type limitMessage struct {
	Queue   string            `json:"queue,omitempty"`
	Key     string            `json:"key,omitempty"`
	Delay   string            `json:"delay,omitempty"`
	Headers map[string]string `json:"headers,omitempty"`
	Body    string            `json:"body"`
}

func limitHeaders(count int) map[string]string {
	headers := map[string]string{}
	for i := range count {
		headers[fmt.Sprint("h", i)] = "v"
	}
	return headers
}

// limits make a message that is so far past one of them, and have the words that must name it.
var limits = []struct {
	words   string
	message func(past int) limitMessage
}{
	{"1048576|1MiB", func(n int) limitMessage { return limitMessage{Body: strings.Repeat("b", limitMiB+n)} }},
	{"1048576|1MiB", func(n int) limitMessage {
		return limitMessage{Queue: fmt.Sprint("unused", n), Body: strings.Repeat("b", limitMiB+n)}
	}},
	{"16777216|16MiB", func(n int) limitMessage {
		return limitMessage{Queue: "large", Body: strings.Repeat("b", 16*limitMiB+n)}
	}},
	{"limit is 64", func(n int) limitMessage { return limitMessage{Headers: limitHeaders(64 + n)} }},
	{"limit is 16384", func(n int) limitMessage {
		return limitMessage{Headers: map[string]string{"h": strings.Repeat("v", 16<<10-1+n)}}
	}},
	{"limit is 512", func(n int) limitMessage { return limitMessage{Key: strings.Repeat("k", 512+n)} }},
	{"limit is 128", func(n int) limitMessage { return limitMessage{Queue: strings.Repeat("队", 128+n)} }},
	{"100 years", func(n int) limitMessage {
		return limitMessage{Delay: (limitCentury + time.Duration(n)*time.Millisecond).String()}
	}},
}

// A capped site runs its binaries with little memory.
type capped struct {
	*site.Site
	node   *redistopo.Node
	client *mq.Client
	url    string
}

func newCapped(t *testing.T) *capped {
	t.Helper()
	node := redistopo.Single(t, redistopo.Options{})
	c := &capped{Site: site.At(t, node.URL(), nil), node: node}
	c.client = c.NewClient(redis.NewClient(&redis.Options{Addr: node.Addr, ReadTimeout: time.Minute}), 0)
	c.OK(c.client.ConfigureQueue(t.Context(), "q", func(*mq.QueueConfig) {}))
	c.OK(c.client.ConfigureQueue(t.Context(), "large", func(q *mq.QueueConfig) { q.MaxBody = mq.MaxBodyLimit }))
	return c
}

// limited is a command whose data may take 512 MiB. Only Linux enforces that.
func (c *capped) limited(program string, args ...string) *exec.Cmd {
	c.Helper()
	folder := site.PlainPrograms(c)
	return c.Command("/bin/sh", append([]string{"-c", `ulimit -d 524288; exec "$@"`, "sh", filepath.Join(folder, program)}, args...)...)
}

func (c *capped) serve() {
	c.Helper()
	producer := c.StartCommand(c.limited("producer", "serve", "--listen", "127.0.0.1:0"))
	c.url = producer.Await(&producer.Stderr, `listening url=(\S+)`)
}

// pipe runs the producer on some input. It returns the words of a refusal as bad input, or "".
func (c *capped) pipe(input io.Reader, args ...string) string {
	c.Helper()
	cmd := c.limited("producer", args...)
	cmd.Stdin = input
	_, err := cmd.Output()
	if failure, ok := errors.AsType[*exec.ExitError](err); ok && failure.ExitCode() == 2 && !bytes.Contains(failure.Stderr, []byte("fatal error")) {
		return string(failure.Stderr)
	} else if ok {
		c.Fatalf("%v: %.2000s", err, failure.Stderr)
	}
	c.OK(err)
	return ""
}

// post likewise returns the words of a 4xx, or "".
func (c *capped) post(path string, body io.Reader) string {
	c.Helper()
	request, err := http.NewRequestWithContext(c.Context(), http.MethodPost, c.url+path, body)
	c.OK(err)
	response, err := http.DefaultClient.Do(request)
	c.OK(err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if c.OK(err); response.StatusCode < 300 {
		return ""
	}
	site.Equal(c.Site, response.StatusCode/100, 4)
	return string(text)
}

func (c *capped) asJSON(value any) io.Reader {
	text, err := json.Marshal(value)
	c.OK(err)
	return bytes.NewReader(text)
}

var limitEntrances = map[string]func(*capped, limitMessage) (refusal string){
	"library": func(c *capped, m limitMessage) string {
		delay, _ := time.ParseDuration(m.Delay)
		_, err := c.client.Send(c.Context(), mq.Message{Queue: m.Queue, Key: m.Key, Headers: m.Headers, Body: []byte(m.Body), When: mq.After(delay)})
		if errors.Is(err, mq.ErrInvalid) {
			return err.Error()
		}
		c.OK(err)
		return ""
	},
	"command": func(c *capped, m limitMessage) string {
		args := []string{"send", "--queue", m.Queue, "-"}
		for name, values := range m.options() {
			for _, value := range values {
				args = append(args, "--"+name, value)
			}
		}
		return c.pipe(strings.NewReader(m.Body), args...)
	},
	"HTTP": func(c *capped, m limitMessage) string {
		return c.post("/v1/queues/"+m.Queue+"/messages?"+m.options().Encode(), strings.NewReader(m.Body))
	},
	"HTTP batch": func(c *capped, m limitMessage) string { return c.post("/v1/batch", c.asJSON([]limitMessage{m})) },
	"import": func(c *capped, m limitMessage) string {
		queue := m.Queue
		m.Queue = ""
		return c.pipe(c.asJSON(m), "import", "--queue", queue, "-")
	},
}

func (m limitMessage) options() url.Values {
	options := url.Values{"key": {m.Key}, "delay": {m.Delay}}
	maps.DeleteFunc(options, func(_ string, values []string) bool { return values[0] == "" })
	for name, value := range m.Headers {
		options.Add("header", name+"="+value)
	}
	return options
}

// footprint changes with any new key, entry, member or field.
func (c *capped) footprint() map[string]int64 {
	c.Helper()
	keys, err := c.node.Do("KEYS", "*").StringSlice()
	c.OK(err)
	sizes, counters := map[string]int64{}, map[any]string{"stream": "XLEN", "hash": "HLEN", "zset": "ZCARD"}
	for _, key := range keys {
		sizes[key], err = c.node.Do(counters[c.node.Do("TYPE", key).Val()], key).Int64()
		c.OK(err)
	}
	return sizes
}

// refuses requires a short refusal with one of some words, and that Redis is left as it was.
func (c *capped) refuses(what, words string, try func() string) {
	c.Helper()
	before := c.footprint()
	refusal := try()
	if !slices.ContainsFunc(strings.Split(words, "|"), func(w string) bool { return strings.Contains(refusal, w) }) || len(refusal) > 2000 {
		c.Errorf("%s: the refusal should be short and have %q, and is %d bytes: %.500q", what, words, len(refusal), refusal)
	}
	if after := c.footprint(); !maps.Equal(before, after) {
		c.Errorf("%s: it was refused for %q, but Redis went from %v to %v", what, words, before, after)
	}
}

func TestEachLimitHoldsExactlyAtEachEntrance(t *testing.T) {
	t.Parallel()
	for name, enter := range limitEntrances {
		t.Run(name, func(t *testing.T) {
			c := newCapped(t)
			c.serve()
			for i, limit := range limits {
				past, at := limit.message(1), limit.message(0)
				past.Queue, at.Queue = cmp.Or(past.Queue, "q"), cmp.Or(at.Queue, "q")
				c.refuses(strconv.Itoa(i), limit.words, func() string { return enter(c, past) })
				site.Equal(c.Site, enter(c, at), "")
			}
			stats, err := mq.NewInspector(c.client).Stats(t.Context())
			c.OK(err)
			var held int64
			for _, queue := range stats {
				held += queue.Ready + queue.Scheduled
			}
			site.Equal(c.Site, held, int64(len(limits)))
		})
	}
}

// A flood repeats a text for far longer than any limit allows, and counts how much of that is taken.
type limitFlood struct {
	block []byte
	taken atomic.Int64
}

const limitFloodBytes = 128 * limitMiB

func (f *limitFlood) Read(p []byte) (int, error) {
	taken := f.taken.Load()
	if taken >= limitFloodBytes {
		return 0, io.EOF
	}
	n := copy(p, f.block[taken%int64(len(f.block)):])
	f.taken.Add(int64(n))
	return n, nil
}

func TestEndlessInputIsRefusedEarlyWithLittleMemory(t *testing.T) {
	t.Parallel()
	c := newCapped(t)
	c.serve()
	send := func(r io.Reader) string { return c.pipe(r, "send", "--queue", "q", "-") }
	load := func(r io.Reader) string { return c.pipe(r, "import", "--queue", "q", "-") }
	post := func(path string) func(io.Reader) string { return func(r io.Reader) string { return c.post(path, r) } }
	for _, f := range []struct {
		what, start, repeated, words string
		enter                        func(io.Reader) string
	}{
		{"a command's body", "", "x", "16MiB|1MiB", send},
		{"a body over HTTP", "", "x", "16MiB|1MiB", post("/v1/queues/q/messages")},
		{"a topic's body", "", "x", "16MiB", post("/v1/topics/t/messages")},
		{"a batch", "[", `{"queue":"q","body":"x"},`, "32MiB|10000 messages", post("/v1/batch")},
		{"a first line", "", "x", "limit|longer", load},
		{"a cell", "body\n", "x", "limit|longer", load},
		{"an open quote", "body\n\"", "x\n", "limit|longer", load},
		{"a row of cells", "body\n", ",", "limit|longer", load},
		{"a JSON string", `{"body":"`, "x", "limit|longer", load},
		{"JSON headers", `[{"body":"x","headers":{`, `"a":"b",`, "limit|longer", load},
	} {
		flood := &limitFlood{block: bytes.Repeat([]byte(f.repeated), 64<<10)}
		c.refuses(f.what, f.words, func() string { return f.enter(io.MultiReader(strings.NewReader(f.start), flood)) })
		// The largest limit is 32 MiB, and sockets hold some more.
		if taken := flood.taken.Load(); taken > 64*limitMiB {
			t.Errorf("%s: %d MiB were read", f.what, taken/limitMiB)
		}
	}

	// Within the limit of a request, but costly to decode.
	var members []byte
	for n := 0; len(members) < 31*limitMiB; n++ {
		members = append(strconv.AppendInt(append(members, `,"`...), int64(n), 36), `":""`...)
	}
	for what, form := range map[string]string{"headers": `[{"queue":"q","headers":{"-":""%s}}]`, "fields": `[{"-":""%s}]`} {
		c.refuses("millions of "+what, "limit", func() string { return c.post("/v1/batch", bytes.NewReader(fmt.Appendf(nil, form, members))) })
	}
	huge := strings.Repeat("1", 8*limitMiB)
	for _, m := range []limitMessage{{Queue: huge}, {Queue: "q", Key: huge}, {Queue: "q", Delay: huge + "s"}} {
		c.refuses("a huge field", "limit", func() string { return c.post("/v1/batch", c.asJSON([]limitMessage{m})) })
	}

	padded := func(size int) io.Reader {
		const batch = `[{"queue":"q","body":"x"}]`
		return strings.NewReader(batch + strings.Repeat(" ", size-len(batch)))
	}
	c.refuses("a request", "32MiB", func() string { return c.post("/v1/batch", padded(32*limitMiB+1)) })
	site.Equal(c.Site, c.post("/v1/batch", padded(32*limitMiB)), "")
}

// It is not parallel, since it counts what the whole process allocates.
func TestTheLibraryCopiesNothingThatItRefuses(t *testing.T) {
	c := newCapped(t)
	huge := strings.Repeat("x", 32*limitMiB)
	for i, message := range []mq.Message{
		{Queue: "q", Body: make([]byte, len(huge))}, {Queue: "q", Key: huge}, {Queue: "q", Kind: huge}, {Queue: huge}, {Topic: huge},
		{Queue: "q", Headers: map[string]string{"h": huge}}, {Queue: "q", Headers: limitHeaders(100_000)},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := c.client.Send(t.Context(), message)
		runtime.ReadMemStats(&after)
		if allocated := after.TotalAlloc - before.TotalAlloc; !errors.Is(err, mq.ErrInvalid) || allocated > limitMiB {
			t.Errorf("message %d took %d bytes, and gave %.200v", i, allocated, err)
		}
	}
}
