package mailconfig

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/duestream/duestream/common/service/server/listen"
)

// The values of [Source.Protocol].
const (
	IMAP  = "imap"
	EWS   = "ews"
	Graph = "graph"
)

// The values of [Source.TLS].
const (
	NoTLS       = "none"
	StartTLS    = "starttls"
	ImplicitTLS = "tls"
)

// The values of [Source.Auth].
const (
	AuthBasic = "basic"
	AuthNTLM  = "ntlm"
	AuthOAuth = "oauth"
)

const sourceKey = "mail.source"

// Source is the server that holds the mailboxes.
type Source struct {
	Protocol string `yaml:"protocol"`
	// Address is host:port for IMAP, and else a URL. With OAuth it defaults to Microsoft's service.
	Address string `yaml:"address"`
	// TLS is for IMAP. Elsewhere the URL decides.
	TLS string `yaml:"tls"`
	// CAFile holds PEM certificates to trust beside the system's.
	CAFile string `yaml:"ca_file"`
	// AllowPlaintext lets credentials travel unencrypted beyond the loopback interface.
	AllowPlaintext bool `yaml:"allow_plaintext"`
	// MaxConnections is for each process.
	MaxConnections int `yaml:"max_connections"`
	// Timeout bounds an exchange with the server, but not the wait for a free connection.
	Timeout time.Duration `yaml:"timeout"`

	// Auth defaults to oauth if there is such a section, and else to basic.
	Auth string `yaml:"auth"`
	// MasterUser may open every mailbox: IMAP's master user, or the account that impersonates in EWS.
	// A user with a password of their own does without it.
	MasterUser string `yaml:"master_user"`
	// Password is MasterUser's.
	Password string `yaml:"password"`
	// MasterSeparator has IMAP log in as mailbox, separator, master user, in place of SASL PLAIN.
	MasterSeparator string `yaml:"master_separator"`
	OAuth           *OAuth `yaml:"oauth"`

	// ExchangeVersion is the schema that EWS requests name.
	ExchangeVersion string `yaml:"exchange_version"`
}

// OAuth is an application that gets tokens with its client credentials.
type OAuth struct {
	// Tenant is needed only to make the default TokenURL.
	Tenant       string `yaml:"tenant"`
	ClientID     string `yaml:"client_id"`
	ClientSecret string `yaml:"client_secret"`
	TokenURL     string `yaml:"token_url"`
	Scope        string `yaml:"scope"`
}

// WithDefaults returns a copy with what was left out filled in.
func (s Source) WithDefaults() Source {
	s.Timeout = cmp.Or(s.Timeout, defaultTimeout)
	if s.OAuth != nil || s.Protocol == Graph {
		s.Auth = cmp.Or(s.Auth, AuthOAuth)
	}
	s.Auth = cmp.Or(s.Auth, AuthBasic)

	var online string
	scope := "https://outlook.office365.com/.default"
	switch s.Protocol {
	case IMAP:
		online = "outlook.office365.com"
		s.TLS, s.MaxConnections = cmp.Or(s.TLS, ImplicitTLS), cmp.Or(s.MaxConnections, 50)
	case EWS:
		online = "https://outlook.office365.com/EWS/Exchange.asmx"
		// Exchange allows an account 27 requests at once, which two replicas must share.
		s.ExchangeVersion, s.MaxConnections = cmp.Or(s.ExchangeVersion, "Exchange2013"), cmp.Or(s.MaxConnections, 12)
	case Graph:
		online, scope = "https://graph.microsoft.com/v1.0", "https://graph.microsoft.com/.default"
		s.MaxConnections = cmp.Or(s.MaxConnections, 64)
	}
	// A password is for a server of one's own, and must not reach Microsoft because a key was forgotten.
	if s.OAuth != nil {
		oauth := *s.OAuth
		oauth.Scope = cmp.Or(oauth.Scope, scope)
		if oauth.Tenant != "" {
			oauth.TokenURL = cmp.Or(oauth.TokenURL, "https://login.microsoftonline.com/"+url.PathEscape(oauth.Tenant)+"/oauth2/v2.0/token")
		}
		s.OAuth, s.Address = &oauth, cmp.Or(s.Address, online)
	}
	if s.Protocol == IMAP && s.Address != "" && !strings.Contains(s.Address, ":") {
		port := "143"
		if s.TLS == ImplicitTLS {
			port = "993"
		}
		s.Address = net.JoinHostPort(s.Address, port)
	}
	return s
}

// Check returns the first thing that is wrong.
func (s Source) Check() error {
	s = s.WithDefaults()
	return cmp.Or(
		checkChoice(sourceKey+".protocol", s.Protocol, IMAP, EWS, Graph),
		s.checkForeignKeys(),
		s.checkAuth(),
		checkPresent(sourceKey+".address", s.Address, "the mail server's address"),
		s.checkAddress(),
	)
}

// checkForeignKeys refuses what would be ignored, since whoever wrote it expects it to act.
func (s Source) checkForeignKeys() error {
	for _, key := range []struct{ name, value, protocol string }{
		{"tls", s.TLS, IMAP}, {"master_separator", s.MasterSeparator, IMAP}, {"exchange_version", s.ExchangeVersion, EWS},
	} {
		if key.value != "" && s.Protocol != key.protocol {
			return fmt.Errorf("%s.%s is only for protocol %s: remove it", sourceKey, key.name, key.protocol)
		}
	}
	return nil
}

func (s Source) checkAuth() error {
	choices := map[string][]string{IMAP: {AuthBasic, AuthOAuth}, EWS: {AuthBasic, AuthNTLM, AuthOAuth}, Graph: {AuthOAuth}}
	if err := checkChoice(sourceKey+".auth", s.Auth, choices[s.Protocol]...); err != nil {
		return err
	}
	switch {
	case s.Auth == AuthOAuth:
		return s.checkOAuth()
	case s.OAuth != nil:
		return fmt.Errorf("mail.source.oauth is unused with auth %s: remove one of the two", s.Auth)
	case s.MasterUser != "":
		return checkPresent(sourceKey+".password", s.Password, "the password of master_user")
	case s.Password != "" || s.MasterSeparator != "":
		return errors.New("mail.source.master_user is empty: name the account that opens every mailbox, " +
			"or remove password and master_separator and give each user a password in the roster")
	}
	return nil
}

func (s Source) checkOAuth() error {
	switch {
	case s.OAuth == nil:
		return errors.New("mail.source.oauth is missing: add it, with tenant, client_id and client_secret")
	case s.MasterUser != "" || s.Password != "" || s.MasterSeparator != "":
		return errors.New("mail.source.master_user, password and master_separator are unused with oauth: remove them")
	}
	return cmp.Or(
		checkPresent(sourceKey+".oauth.tenant", s.OAuth.TokenURL, "the directory's ID or domain, or else set token_url"),
		checkPresent(sourceKey+".oauth.client_id", s.OAuth.ClientID, "the application's ID"),
		checkPresent(sourceKey+".oauth.client_secret", s.OAuth.ClientSecret, "the value of the application's secret"),
		checkServiceURL(sourceKey, "oauth.token_url", s.OAuth.TokenURL, s.AllowPlaintext),
	)
}

func (s Source) checkAddress() error {
	if s.Protocol != IMAP {
		return checkServiceURL(sourceKey, "address", s.Address, s.AllowPlaintext)
	}
	host, port, err := net.SplitHostPort(s.Address)
	if number, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil || number == 0 || host == "" || strings.ContainsAny(host, "/@ ") {
		return errors.New("mail.source.address is not a host and port: write it like imap.example.com:993")
	}
	if s.TLS == NoTLS && !listen.IsLoopback(host) && !s.AllowPlaintext {
		return plaintextError(sourceKey, sourceKey+".tls", "set it to tls or starttls")
	}
	return checkChoice(sourceKey+".tls", s.TLS, ImplicitTLS, StartTLS, NoTLS)
}
