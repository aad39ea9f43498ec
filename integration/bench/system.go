package main

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// A system is a queue under test, at its shipped defaults.
type system interface {
	name() string
	// send stores a load, and returns how long that took.
	send(ctx context.Context, l load) (time.Duration, error)
	// consume runs handlers until they have been called count times, and returns those calls. It
	// calls started once the handlers are running.
	consume(ctx context.Context, handlers, count int, started func()) ([]call, error)
}

func allSystems(addr string) []system {
	return []system{duestream{addr: addr}, asynqSystem{addr}, bullmq{addr}, raw{addr}}
}

const (
	queueName = "bench"
	bodySize  = 100
)

// A load is messages to send. bullmq.mjs reads it as JSON.
type load struct {
	Count   int `json:"count"`
	Callers int `json:"callers"`
	Batch   int `json:"batch"`
	// Message i is due at FirstDue + i*Step, in Unix milliseconds, or now if FirstDue is 0.
	FirstDue int64 `json:"firstDue"`
	Step     int64 `json:"step"`
	// If Lead is not 0, each message is sent that many milliseconds before it is due.
	Lead int64 `json:"lead"`
	// Cancel gives each message a key and, once it is sent, cancels it by that. A miss is an error.
	Cancel bool `json:"cancel"`
}

func (l load) due(i int) time.Time { return time.UnixMilli(l.FirstDue + int64(i)*l.Step) }

// each splits the load among its callers, and times their calls to send.
func (l load) each(ctx context.Context, send func(ctx context.Context, from, to int) error) (time.Duration, error) {
	var callers errgroup.Group
	var next atomic.Int64
	start := time.Now()
	for range l.Callers {
		callers.Go(func() error {
			for {
				from := int(next.Add(int64(l.Batch))) - l.Batch
				if from >= l.Count {
					return nil
				}
				if l.Lead != 0 {
					time.Sleep(time.Until(l.due(from)) - time.Duration(l.Lead)*time.Millisecond)
				}
				if err := send(ctx, from, min(from+l.Batch, l.Count)); err != nil {
					return err
				}
			}
		})
	}
	err := callers.Wait()
	return time.Since(start), err
}

var padding = strings.Repeat("x", bodySize)

// body starts with the message's number, so that handlers can account for each.
func body(i int) []byte {
	numbered := append(strconv.AppendInt(make([]byte, 0, bodySize), int64(i), 10), ' ')
	return append(numbered, padding[len(numbered):]...)
}

// A call is one call of a handler.
type call struct {
	Message int   `json:"message"`
	At      int64 `json:"at"` // Unix microseconds
}

// A recorder is the handler of every Go system.
type recorder struct {
	calls         []call
	begun, stored atomic.Int64
	full          chan struct{}
}

func newRecorder(count int) *recorder {
	return &recorder{calls: make([]call, count), full: make(chan struct{})}
}

func (r *recorder) handle(body []byte) {
	if len(r.calls) == 0 {
		fmt.Println("running")
		select {} // This is the victim of the crash scenario.
	}
	message := 0
	for i := 0; body[i] != ' '; i++ {
		message = 10*message + int(body[i]-'0')
	}
	if slot := int(r.begun.Add(1)) - 1; slot < len(r.calls) {
		r.calls[slot] = call{Message: message, At: time.Now().UnixMicro()}
		if int(r.stored.Add(1)) == len(r.calls) {
			close(r.full)
		}
	}
}

func (r *recorder) wait(ctx context.Context) ([]call, error) {
	select {
	case <-r.full:
		return r.calls, nil
	case <-ctx.Done():
		return nil, fmt.Errorf("handled %d of %d: %w", r.stored.Load(), len(r.calls), context.Cause(ctx))
	}
}
