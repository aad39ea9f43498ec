package main

import (
	"context"
	"strconv"
	"time"

	"github.com/hibiken/asynq"
)

type asynqSystem struct{ addr string }

func (asynqSystem) name() string { return "asynq" }

func (a asynqSystem) send(ctx context.Context, l load) (time.Duration, error) {
	client := asynq.NewClient(asynq.RedisClientOpt{Addr: a.addr})
	defer client.Close()
	inspector := asynq.NewInspector(asynq.RedisClientOpt{Addr: a.addr})
	defer inspector.Close()
	if l.Batch > 1 {
		l.Callers, l.Batch = 64, 1 // It has no batch call, and this is its fastest way.
	}
	return l.each(ctx, func(ctx context.Context, i, _ int) error {
		var options []asynq.Option
		if l.FirstDue != 0 {
			options = append(options, asynq.ProcessAt(l.due(i)))
		}
		if l.Cancel {
			options = append(options, asynq.TaskID("order-"+strconv.Itoa(i)))
		}
		task, err := client.EnqueueContext(ctx, asynq.NewTask(queueName, body(i)), options...)
		if err == nil && l.Cancel {
			return inspector.DeleteTask(task.Queue, task.ID)
		}
		return err
	})
}

func (a asynqSystem) consume(ctx context.Context, handlers, count int, started func()) ([]call, error) {
	recorder := newRecorder(count)
	server := asynq.NewServer(asynq.RedisClientOpt{Addr: a.addr}, asynq.Config{Concurrency: handlers, LogLevel: asynq.ErrorLevel})
	err := server.Start(asynq.HandlerFunc(func(_ context.Context, task *asynq.Task) error {
		recorder.handle(task.Payload())
		return nil
	}))
	if err != nil {
		return nil, err
	}
	defer server.Shutdown()
	started()
	return recorder.wait(ctx)
}
