package store

import (
	"context"
	"crypto/rand"
	"embed"
	"io/fs"
	"slices"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"
)

//go:embed lua
var luaFiles embed.FS

// anyRevision is passed to scripts that act the same whatever the caller knows of the settings.
const anyRevision = ""

type script struct {
	source string
	hash   string
	keys   int // how many of the shard's it takes
	// A durable script is confirmed only once the replicas have what it wrote. What the others write
	// is worked out again after a failover.
	durable bool
}

func durable(s *script) *script {
	s.durable = true
	return s
}

// readOnly is for an action of a durable script that writes nothing.
func readOnly(s *script) *script { return &script{source: s.source, hash: s.hash, keys: s.keys} }

// newScript joins the prelude, any parts that only some scripts need, the helpers in the folder of
// the script's name, and the script.
func newScript(name string, parts ...string) *script {
	return joinLua(slices.Concat([]string{"prelude/*"}, parts, []string{name + "/*", name})...)
}

const consumersPart = "parts/consumers"

// newLightScript is newScript for what is called so often that it gets only the first parts of the
// prelude, and the keys that those use.
func newLightScript(name string, parts ...string) *script {
	return joinLua(slices.Concat([]string{"prelude/1_*"}, parts, []string{name})...).withKeys(lightKeys)
}

func (s *script) withKeys(count int) *script {
	s.keys = count
	return s
}

func joinLua(patterns ...string) *script {
	var source strings.Builder
	for _, pattern := range patterns {
		for _, path := range must(fs.Glob(luaFiles, "lua/"+pattern+".lua")) {
			source.Write(must(luaFiles.ReadFile(path)))
		}
	}
	return &script{source: source.String(), hash: redis.NewScript(source.String()).Hash(), keys: len(shardKeys)}
}

// must is for calls that only a bug in this package can make fail.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// command starts the words of a call to a script, with room for more.
func (s *Shard) command(script *script, revision string, more int) []any {
	words := append(make([]any, 0, 4+script.keys+more), "evalsha", script.hash, script.keys)
	return append(append(words, s.keys[:script.keys]...), revision)
}

// run calls a script on the shard. The command's error is classified.
func (s *Shard) run(ctx context.Context, script *script, revision string, args ...any) *redis.Cmd {
	return s.store.call(ctx, script, append(s.command(script, revision, len(args)), args...))
}

// runOnce calls a script that is wrapped in the prelude's once, which keeps go-redis from doing
// the work twice when it repeats a command whose reply was lost.
func (s *Shard) runOnce(ctx context.Context, script *script, args ...any) (string, error) {
	caller := s.store.callers.take()
	defer s.store.callers.put(caller)
	caller.calls++
	words := append(s.command(script, s.revision, 2+len(args)), caller.name, caller.calls)
	return s.store.call(ctx, script, append(words, args...)).Text()
}

// A caller makes one call at a time, so Redis need keep only its last reply.
type caller struct {
	name  string
	calls int64
}

// callerPool reuses callers, so that replies kept grow with the concurrency and not with the calls.
type callerPool struct {
	mu   sync.Mutex
	idle []*caller
}

func (p *callerPool) take() *caller {
	p.mu.Lock()
	defer p.mu.Unlock()
	last := len(p.idle) - 1
	if last < 0 {
		return &caller{name: "reply:" + rand.Text()}
	}
	c := p.idle[last]
	p.idle = p.idle[:last]
	return c
}

func (p *callerPool) put(c *caller) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, c)
}

// elements returns the values of one type in an array that is part of a reply.
func elements[T int64 | string](part any) []T {
	array, _ := part.([]any)
	values := make([]T, 0, len(array))
	for _, element := range array {
		if value, ok := element.(T); ok {
			values = append(values, value)
		}
	}
	return values
}

func boxed[T int64 | string](values []T) []any {
	args := make([]any, len(values))
	for i, value := range values {
		args[i] = value
	}
	return args
}

// process runs a command on the shard's stream. After an error, the command must not be read.
func (s *Shard) process(ctx context.Context, cmd redis.Cmder) error {
	_, err := onNode(ctx, s.store, s.stream, leaveBehind, func(ctx context.Context) (struct{}, error) {
		return struct{}{}, s.store.rdb.Process(ctx, cmd)
	})
	return err
}
