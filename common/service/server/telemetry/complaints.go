package telemetry

import (
	"log/slog"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-logr/logr/funcr"
	"go.opentelemetry.io/otel"
)

const (
	// complaintInterval bounds the log while a collector is away.
	complaintInterval = 30 * time.Second
	// maxComplaint cuts short an error that has a whole web page in it.
	maxComplaint = 500
)

// complaints logs what the SDK has to say, sparingly and without the secrets of OTEL_*_HEADERS,
// which a collector may repeat in its refusal.
type complaints struct {
	log     *slog.Logger
	secrets []string

	mu       sync.Mutex
	loggedAt time.Time
	failures int
}

// takeComplaints keeps the SDK from writing to standard error by itself.
func takeComplaints(log *slog.Logger) *complaints {
	c := &complaints{log: log, secrets: headerSecrets()}
	otel.SetErrorHandler(c)
	// It logs here what it cannot read of the variables, once, as it starts.
	otel.SetLogger(funcr.New(func(_, text string) { log.Warn("OpenTelemetry ignores a setting", "error", c.hide(text)) }, funcr.Options{}))
	return c
}

// Handle logs an error of the SDK, unless it has lately logged another.
func (c *complaints) Handle(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.failures++
	if time.Since(c.loggedAt) < complaintInterval {
		return
	}
	c.log.Warn("telemetry is failing; messages are not affected", "error", c.redact(err), "failures", c.failures)
	c.loggedAt, c.failures = time.Now(), 0
}

func (c *complaints) redact(err error) string { return c.hide(err.Error()) }

func (c *complaints) hide(text string) string {
	for _, secret := range c.secrets {
		text = strings.ReplaceAll(text, secret, "…")
	}
	return strings.ToValidUTF8(text[:min(len(text), maxComplaint)], "")
}

// headerSecrets lists each word of each header's value, as it is written and as it is sent, longest first.
func headerSecrets() []string {
	var secrets []string
	for _, infix := range []signal{"", traces + "_", metrics + "_"} {
		for header := range strings.SplitSeq(variable("OTEL_EXPORTER_OTLP_"+string(infix)+"HEADERS"), ",") {
			_, value, named := strings.Cut(header, "=")
			if !named {
				value = header
			}
			sent, _ := url.PathUnescape(value) // One that is malformed is not sent.
			secrets = append(secrets, strings.Fields(value+" "+sent)...)
		}
	}
	// Hiding a value such as 1 would only garble the addresses.
	secrets = slices.DeleteFunc(secrets, func(word string) bool { return len(word) < 4 })
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) })
	return secrets
}
