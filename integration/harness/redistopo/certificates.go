package redistopo

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// Certificates are the PEM files of a private authority, and of a server on 127.0.0.1 and a client
// that it vouches for.
type Certificates struct {
	CA                    string
	ServerCert, ServerKey string
	ClientCert, ClientKey string

	authority *x509.Certificate
	client    tls.Certificate
}

// NewCertificates makes a new authority each time.
func NewCertificates(tb testing.TB) *Certificates {
	tb.Helper()
	c, dir := &Certificates{}, tb.TempDir()
	var authorityKey *ecdsa.PrivateKey
	write := func(name, kind string, der []byte) string {
		path := filepath.Join(dir, name)
		must(tb, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
		return path
	}
	issue := func(name string, template *x509.Certificate) (certFile, keyFile string) {
		key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		must(tb, err)
		template.Subject, template.NotBefore, template.NotAfter = pkix.Name{CommonName: name}, time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
		if template.IsCA {
			c.authority, authorityKey = template, key
		}
		der, err := x509.CreateCertificate(rand.Reader, template, c.authority, key.Public(), authorityKey)
		must(tb, err)
		if template.IsCA {
			c.authority, err = x509.ParseCertificate(der)
			must(tb, err)
		}
		private, err := x509.MarshalPKCS8PrivateKey(key)
		must(tb, err)
		return write(name+".crt", "CERTIFICATE", der), write(name+".key", "PRIVATE KEY", private)
	}
	c.CA, _ = issue("ca", &x509.Certificate{IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign})
	c.ServerCert, c.ServerKey = issue("server", &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}})
	c.ClientCert, c.ClientKey = issue("client", &x509.Certificate{ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}})
	var err error
	c.client, err = tls.LoadX509KeyPair(c.ClientCert, c.ClientKey)
	must(tb, err)
	return c
}

// ClientConfig trusts the authority, and shows the client's certificate.
func (c *Certificates) ClientConfig() *tls.Config {
	roots := x509.NewCertPool()
	roots.AddCert(c.authority)
	return &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{c.client}, MinVersion: tls.VersionTLS12}
}
