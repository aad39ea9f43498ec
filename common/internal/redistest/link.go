package redistest

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"
)

// Link is a client's way to Redis, which a test can cut and mend.
type Link struct {
	mu       sync.Mutex
	down     bool
	conns    []net.Conn
	loseWord []byte
}

// ConnectByLink returns a client, and the link that all its connections take.
func ConnectByLink(tb testing.TB, addr string) (*redis.Client, *Link) {
	tb.Helper()
	link := &Link{}
	return Connect(tb, &redis.Options{Addr: addr, Dialer: link.dial, DialerRetries: 1}), link
}

// Cut closes every connection, and refuses new ones until Mend.
func (l *Link) Cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.down = true
	for _, conn := range l.conns {
		conn.Close()
	}
}

// Mend allows connections again.
func (l *Link) Mend() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.down = false
}

// LoseReply closes the connection in place of the reply to the next command that contains a word.
// Redis has run the command by then.
func (l *Link) LoseReply(word string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.loseWord = []byte(word)
}

// Pending reports whether LoseReply is still waiting for its command.
func (l *Link) Pending() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.loseWord != nil
}

func (l *Link) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.down {
		return nil, &net.OpError{Op: "dial", Net: network, Err: net.ErrClosed}
	}
	conn, err := new(net.Dialer).DialContext(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	l.conns = append(l.conns, conn)
	return &linkConn{Conn: conn, link: l}, nil
}

type linkConn struct {
	net.Conn
	link   *Link
	doomed atomic.Bool
}

func (c *linkConn) Write(p []byte) (int, error) {
	c.link.mu.Lock()
	if word := c.link.loseWord; word != nil && bytes.Contains(p, word) {
		c.link.loseWord = nil
		c.doomed.Store(true)
	}
	c.link.mu.Unlock()
	return c.Conn.Write(p)
}

func (c *linkConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if err == nil && c.doomed.Load() || errors.Is(err, net.ErrClosed) {
		c.Close()
		return 0, io.EOF
	}
	return n, err
}
