// Package remote is what it takes to talk to another party's server: trust, a bounded number of
// connections, tokens, and errors that give no secret away.
package remote

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"os"
	"time"
)

// Link is how a server is reached.
type Link struct {
	// Section and AddressKey name the settings, for errors.
	Section, AddressKey string
	CAFile              string
	MaxConnections      int
	Timeout             time.Duration
}

// TLSConfig trusts the system's authorities, and those in the CA file.
func (l Link) TLSConfig() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if l.CAFile == "" {
		return config, nil
	}
	certificates, err := os.ReadFile(l.CAFile)
	if err != nil {
		return nil, fmt.Errorf("cannot read %s.ca_file: %w", l.Section, err)
	}
	config.RootCAs, err = x509.SystemCertPool()
	if err != nil {
		config.RootCAs = x509.NewCertPool()
	}
	if !config.RootCAs.AppendCertsFromPEM(certificates) {
		return nil, fmt.Errorf("%s.ca_file holds no certificate: give a file in PEM format", l.Section)
	}
	return config, nil
}

// Explain describes a failure to get any answer. The context is the caller's, without the link's timeout.
func (l Link) Explain(ctx context.Context, err error, secrets Secrets) error {
	if ctx.Err() != nil {
		return fmt.Errorf("stopped waiting for the server: %w", ctx.Err())
	}
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err // A URL may hold a token.
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("the server did not answer within %v: check %s.%s and the server's load, or raise %[2]s.timeout", l.Timeout, l.Section, l.AddressKey)
	}
	text := secrets.Excerpt(err.Error())
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("the server's certificate is not trusted (%s): put its authority in %s.ca_file, and a name that it bears in %[2]s.%s", text, l.Section, l.AddressKey)
	}
	return fmt.Errorf("cannot talk to the server (%s): check %s.%s, the network, and whether the server expects TLS", text, l.Section, l.AddressKey)
}
