// Package printer is the handler that writes each message as a line of JSON.
package printer

import (
	"context"
	"io"
	"sync"

	"github.com/duestream/duestream/common/mq"
	"github.com/duestream/duestream/common/service/cli/render"
)

// New returns a handler that succeeds only once its line is written. If that fails it is no fault
// of the message, which keeps its attempts; failed is told, and should stop the consumer.
func New(out io.Writer, failed func(error)) mq.Handler {
	var mu sync.Mutex
	return func(_ context.Context, delivery *mq.Delivery) error {
		mu.Lock()
		defer mu.Unlock()
		if err := render.WriteJSON(out, render.NewDelivery(delivery)); err != nil {
			failed(err)
			return mq.Snooze(0)
		}
		return nil
	}
}
