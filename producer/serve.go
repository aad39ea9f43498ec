package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"os"

	"github.com/urfave/cli/v2"
	"golang.org/x/sync/errgroup"

	"github.com/duestream/duestream/common/mq"
	"github.com/duestream/duestream/common/service/cli/cliapp"
	"github.com/duestream/duestream/common/service/server/daemon"
	"github.com/duestream/duestream/common/service/server/listen"
	"github.com/duestream/duestream/producer/internal/intake"
)

func serveCommand() *cliapp.Command {
	address := listen.IntakeAddress
	var token string
	var served certificate
	watched := daemon.New("producer")
	watched.SetStarting(true)
	return watched.Command(&cliapp.Command{
		Name: "serve", Summary: "take messages over HTTP", Usage: "[--listen ADDRESS] [--token TOKEN] [--config FILE]",
		Details: "It answers 2xx only for what Redis holds, and 503 while Redis is away. It writes the queues and\n" +
			"schedules of the config file to Redis, and again on SIGHUP, which also reloads the certificate.\n" +
			"It keeps the file's mail roster scheduled.",
		Examples: []string{
			`producer serve`,
			`curl -d hello 'http://` + listen.IntakeAddress + `/v1/queues/default/messages?delay=5s'`,
			cliapp.TokenVariable + `=secret producer serve --listen 0.0.0.0:7380`,
		},
		Flags: []cli.Flag{
			cliapp.Text(&address, "listen", "the `ADDRESS` to listen on (default: "+address+")"),
			cliapp.Text(&token, "token", "the bearer `TOKEN` that callers must send; required off loopback (default: $"+cliapp.TokenVariable+")"),
			cliapp.Text(&served.file, "tls-cert", "serve HTTPS with the certificate chain in this PEM `FILE`"),
			cliapp.Text(&served.keyFile, "tls-key", "the PEM `FILE` of the certificate's private key"),
		},
		Run: func(ctx context.Context, env *cliapp.Env) error {
			reloader, err := newReloader(env, &watched.Health, &served)
			if err != nil {
				return err
			}
			token = cmp.Or(token, os.Getenv(cliapp.TokenVariable))
			listener, err := listen.Open(ctx, address, token)
			if errors.Is(err, listen.ErrExposed) {
				return cliapp.Usagef("%w: set --token or %s", err, cliapp.TokenVariable)
			}
			if err != nil {
				return err
			}
			defer listener.Close()
			return serve(ctx, env, listener, listen.Guard(token, intake.New(env.Client, env.Log)), reloader)
		},
	})
}

func serve(ctx context.Context, env *cliapp.Env, listener net.Listener, handler http.Handler, reloader *reloader) error {
	err := env.Connect(ctx)
	if err == nil {
		err = reloader.apply(ctx)
	}
	if errors.Is(err, mq.ErrUnavailable) {
		env.Log.Warn("answering 503 until Redis is there", "error", err)
	} else if err != nil {
		return err
	}

	url := "http://" + listener.Addr().String()
	if config := reloader.certificate.tlsConfig(); config != nil {
		url, listener = "https://"+listener.Addr().String(), tls.NewListener(listener, config)
	}
	env.Log.Info("listening", "url", url, "redis", env.Redis)
	parts, ctx := errgroup.WithContext(ctx)
	parts.Go(func() error { return reloader.run(ctx) })
	parts.Go(func() error {
		return listen.Serve(ctx, listener, reloader.health.Probes(reloader.gate(handler)), env.Log)
	})
	return parts.Wait()
}
