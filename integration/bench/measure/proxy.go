package measure

import (
	"bytes"
	"context"
	"io"
	"net"
	"time"
)

func listen(ctx context.Context) (net.Listener, error) {
	return new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
}

// startDelayProxy makes a server seem a round trip away. The whole delay is on the way there, since
// two sleeps would overshoot twice.
func startDelayProxy(ctx context.Context, server string, delay time.Duration) (net.Listener, error) {
	listener, err := listen(ctx)
	if err != nil {
		return nil, err
	}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go relay(ctx, client, server, delay)
		}
	}()
	return listener, nil
}

// relay reports no error, since the client sees its connection close.
func relay(ctx context.Context, client net.Conn, addr string, delay time.Duration) {
	defer client.Close()
	server, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return
	}
	go func() {
		defer server.Close()
		copyLate(server, client, delay)
	}()
	_, _ = io.Copy(client, server)
}

// copyLate passes each chunk on a delay after it arrived. It reads on meanwhile, so that delays overlap
// as they do on a wire.
func copyLate(to io.Writer, from io.Reader, delay time.Duration) {
	type chunk struct {
		data []byte
		due  time.Time
	}
	inFlight := make(chan chunk, 4096)
	go func() {
		defer close(inFlight)
		buffer := make([]byte, 64<<10)
		for {
			n, err := from.Read(buffer)
			if n > 0 {
				inFlight <- chunk{bytes.Clone(buffer[:n]), time.Now().Add(delay)}
			}
			if err != nil {
				return
			}
		}
	}()
	for c := range inFlight {
		time.Sleep(time.Until(c.due))
		_, _ = to.Write(c.data) // A broken connection ends the relay from its other side.
	}
}
