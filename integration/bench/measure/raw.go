package measure

import (
	"context"

	"github.com/redis/go-redis/v9"
)

// raw is the bare stream commands, with no guarantee on top: the limit for a queue on streams.
type raw struct{ addr string }

const rawReadCount = 500

func (r raw) send(ctx context.Context, l load) (span, error) {
	rdb := redis.NewClient(&redis.Options{Addr: r.addr})
	defer rdb.Close()
	entry := func(i int) *redis.XAddArgs { return &redis.XAddArgs{Stream: queueName, Values: []any{"body", body(i)}} }
	return l.each(ctx, func(ctx context.Context, from, to int) error {
		if l.Batch == 1 {
			return rdb.XAdd(ctx, entry(from)).Err()
		}
		pipeline := rdb.Pipeline()
		for i := from; i < to; i++ {
			pipeline.XAdd(ctx, entry(i))
		}
		_, err := pipeline.Exec(ctx)
		return err
	})
}

// consume has one loop, however many handlers are asked for.
func (r raw) consume(ctx context.Context, w work, started func()) ([]call, error) {
	rdb := redis.NewClient(&redis.Options{Addr: r.addr})
	defer rdb.Close()
	if err := rdb.XGroupCreate(ctx, queueName, queueName, "0").Err(); err != nil {
		return nil, err
	}
	started()
	recorder := newRecorder(w)
	read := &redis.XReadGroupArgs{Group: queueName, Consumer: queueName, Streams: []string{queueName, ">"}, Count: rawReadCount, Block: -1}
	for handled := 0; handled < w.Count; {
		streams, err := rdb.XReadGroup(ctx, read).Result()
		if err != nil {
			return nil, err
		}
		var ids []string
		for _, entry := range streams[0].Messages {
			text, _ := entry.Values["body"].(string)
			_ = recorder.handle([]byte(text)) // No scenario has it fail here.
			ids = append(ids, entry.ID)
		}
		pipeline := rdb.Pipeline()
		pipeline.XAck(ctx, queueName, queueName, ids...)
		pipeline.XDel(ctx, queueName, ids...)
		if _, err := pipeline.Exec(ctx); err != nil {
			return nil, err
		}
		handled += len(ids)
	}
	return recorder.result()
}

func (r raw) census(ctx context.Context) (census, error) {
	rdb := redis.NewClient(&redis.Options{Addr: r.addr})
	defer rdb.Close()
	entries, err := rdb.XLen(ctx, queueName).Result()
	return census{Others: int(entries)}, err
}
