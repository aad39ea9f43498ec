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
	// errorLogInterval bounds the log while a collector is away.
	errorLogInterval = 30 * time.Second
	// maxErrorLength cuts short an error that has a whole web page in it.
	maxErrorLength = 500
)

// An errorLog logs what the SDK has to say, sparingly and without the secrets of OTEL_*_HEADERS,
// which a collector may repeat in its refusal.
type errorLog struct {
	log     *slog.Logger
	secrets []string

	mu       sync.Mutex
	loggedAt time.Time
	failures int
}

// installErrorLog keeps the SDK from writing to standard error by itself.
func installErrorLog(log *slog.Logger) *errorLog {
	l := &errorLog{log: log, secrets: headerSecrets()}
	otel.SetErrorHandler(l)
	// It logs here what it cannot read of the variables, once, as it starts.
	otel.SetLogger(funcr.New(func(_, text string) { log.Warn("OpenTelemetry ignores a setting", "error", l.hide(text)) }, funcr.Options{}))
	return l
}

// Handle logs an error of the SDK, unless it has lately logged another.
func (l *errorLog) Handle(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.failures++
	if time.Since(l.loggedAt) < errorLogInterval {
		return
	}
	l.log.Warn("telemetry is failing; messages are not affected", "error", l.redact(err), "failures", l.failures)
	l.loggedAt, l.failures = time.Now(), 0
}

func (l *errorLog) redact(err error) string { return l.hide(err.Error()) }

func (l *errorLog) hide(text string) string {
	for _, secret := range l.secrets {
		text = strings.ReplaceAll(text, secret, "…")
	}
	return strings.ToValidUTF8(text[:min(len(text), maxErrorLength)], "")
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
