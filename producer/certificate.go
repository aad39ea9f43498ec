package main

import (
	"crypto/tls"
	"sync/atomic"
)

// A certificate is that of --tls-cert, if there is one. It can be loaded again while it is served.
type certificate struct {
	file, keyFile string
	loaded        atomic.Pointer[tls.Certificate]
}

func (c *certificate) load() error {
	if c.file == "" {
		return nil
	}
	pair, err := tls.LoadX509KeyPair(c.file, c.keyFile)
	if err == nil {
		c.loaded.Store(&pair)
	}
	return err
}

// tlsConfig is nil if there is no certificate.
func (c *certificate) tlsConfig() *tls.Config {
	if c.file == "" {
		return nil
	}
	return &tls.Config{
		MinVersion:     tls.VersionTLS12,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return c.loaded.Load(), nil },
	}
}
