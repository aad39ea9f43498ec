package conn

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/redis/go-redis/v9"
)

// maxSilence is how long a subscription may be silent before a ping tests it.
const maxSilence = 5 * time.Second

// Subscribe calls subscribed as each channel is confirmed, and received for each message, until ctx
// ends or the connection fails.
func (c *Conn) Subscribe(ctx context.Context, channels []string, subscribed func(channel string), received func(channel, text string)) error {
	// Any node of a cluster hears all messages, and go-redis would keep to one even while it is down.
	node, err := onAnyNode(ctx, c, func(rdb redis.UniversalClient) (redis.UniversalClient, error) {
		if err := rdb.Ping(ctx).Err(); unanswered(err) {
			return nil, err
		}
		return rdb, nil
	})
	if err != nil {
		return err
	}
	subscription := node.Subscribe(ctx, channels...)
	defer subscription.Close()
	stopWatching := context.AfterFunc(ctx, func() { _ = subscription.Close() })
	defer stopWatching()

	for pinged := false; ; {
		event, err := subscription.ReceiveTimeout(ctx, maxSilence)
		pinged = !pinged && errors.Is(err, os.ErrDeadlineExceeded)
		if pinged {
			err = subscription.Ping(ctx)
		}
		if err != nil {
			return err
		}
		switch event := event.(type) {
		case *redis.Subscription:
			subscribed(event.Channel)
		case *redis.Message:
			received(event.Channel, event.Payload)
		}
	}
}
