package redisurl

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"time"

	"github.com/redis/go-redis/v9"
)

// probeTimeout bounds a second look at a host that has failed. No probe carries a password.
const probeTimeout = time.Second

// answersPlainly tells whether a host replies to a command without TLS, if only to refuse it.
func answersPlainly(ctx context.Context, seed *redis.Options) bool {
	first, err := probe(ctx, seed.Addr, nil, "PING\r\n")
	return err == nil && (first == '+' || first == '-')
}

// blameTLS returns the mistake behind a failure to reach a host, or nil if it finds none.
func blameTLS(ctx context.Context, seed *redis.Options, failure error) error {
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](failure); ok {
		return mistakef("the certificate of %s is not trusted (%v): check the URL's host and --redis-ca", seed.Addr, untrusted.Err)
	}
	if network, ok := errors.AsType[*net.OpError](failure); seed.Network == "unix" || ok && (network.Op == "dial" || network.Timeout()) {
		return nil
	}
	if seed.TLSConfig == nil {
		_, err := probe(ctx, seed.Addr, &tls.Config{RootCAs: x509.NewCertPool(), MinVersion: tls.VersionTLS12}, "")
		if _, shown := errors.AsType[*tls.CertificateVerificationError](err); shown {
			return mistakef("%s speaks TLS: use rediss in place of redis", seed.Addr)
		}
		return nil
	}
	// A server refuses a certificate after the handshake, and a client that is writing may see only a reset.
	_, err := probe(ctx, seed.Addr, seed.TLSConfig, "")
	switch alert, ok := errors.AsType[*net.OpError](err); {
	case !ok || alert.Op != "remote error":
		return nil
	case seed.TLSConfig.GetClientCertificate == nil:
		return mistakef("%s refuses a client without a certificate (%v): give --redis-cert and --redis-key", seed.Addr, alert.Err)
	default:
		return mistakef("%s refuses the certificate of --redis-cert (%v)", seed.Addr, alert.Err)
	}
}

// probe connects, with TLS if there is a config, writes some text, and reads one byte.
func probe(ctx context.Context, addr string, config *tls.Config, text string) (byte, error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	dial := new(net.Dialer).DialContext
	if config != nil {
		dial = (&tls.Dialer{Config: config}).DialContext
	}
	conn, err := dial(ctx, "tcp", addr)
	if err != nil {
		return 0, err
	}
	context.AfterFunc(ctx, func() { conn.Close() })
	if text != "" {
		if _, err := conn.Write([]byte(text)); err != nil {
			return 0, err
		}
	}
	var first [1]byte
	_, err = conn.Read(first[:])
	return first[0], err
}
