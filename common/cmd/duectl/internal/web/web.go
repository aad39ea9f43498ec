// Package web is the dashboard.
package web

import (
	"context"
	"log/slog"
	"net"
	"net/http"

	"github.com/duestream/duestream/common/mq"
	"github.com/duestream/duestream/common/service/listen"
)

// Options say who may do what, and what the pages call their Redis.
type Options struct {
	Token    string
	ReadOnly bool
	// Redis is its URL without credentials.
	Redis, Namespace string
	Log              *slog.Logger
}

// Serve runs the dashboard until ctx ends.
func Serve(ctx context.Context, listener net.Listener, _ *mq.Client, options Options) error {
	return listen.Serve(ctx, listener, listen.Guard(options.Token, http.NotFoundHandler()), options.Log)
}
