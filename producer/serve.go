package main

import (
	"cmp"
	"context"
	"errors"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/duestream/duestream/common/mq"
	"github.com/duestream/duestream/common/service/cliapp"
	"github.com/duestream/duestream/common/service/listen"
	"github.com/duestream/duestream/producer/internal/intake"
)

func serveCommand() *cliapp.Command {
	address, token := listen.IntakeAddress, ""
	return &cliapp.Command{
		Name: "serve", Summary: "take messages over HTTP", Usage: "[--listen ADDRESS] [--token TOKEN]",
		Details: "It answers 2xx only for what Redis holds, and 503 while Redis is away.",
		Examples: []string{
			`producer serve`,
			`curl -d hello 'http://` + listen.IntakeAddress + `/v1/queues/default/messages?delay=5s'`,
			cliapp.TokenVariable + `=secret producer serve --listen 0.0.0.0:7380`,
		},
		Flags: []cli.Flag{
			cliapp.Text(&address, "listen", "the `ADDRESS` to listen on (default: "+address+")"),
			cliapp.Text(&token, "token", "the bearer `TOKEN` that callers must send; required off loopback (default: $"+cliapp.TokenVariable+")"),
		},
		Run: func(ctx context.Context, env *cliapp.Env) error {
			token = cmp.Or(token, os.Getenv(cliapp.TokenVariable))
			listener, err := listen.Open(ctx, address, token)
			if errors.Is(err, listen.ErrExposed) {
				return cliapp.Usagef("%w: set --token or %s", err, cliapp.TokenVariable)
			}
			if err != nil {
				return err
			}
			defer listener.Close()
			if err := env.Connect(ctx); errors.Is(err, mq.ErrUnavailable) {
				env.Log.Warn("answering 503 until Redis is there", "error", err)
			} else if err != nil {
				return err
			}
			env.Log.Info("listening", "url", "http://"+listener.Addr().String(), "redis", env.Redis)
			return listen.Serve(ctx, listener, listen.Guard(token, intake.New(env.Client, env.Log)), env.Log)
		},
	}
}
