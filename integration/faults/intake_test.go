package faults

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
)

func TestWhatAnAnswerProves(t *testing.T) {
	const full = "it has reached maxmemory"
	answer := func(status int, retryAfter, body string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", retryAfter)
			w.WriteHeader(status)
			fmt.Fprint(w, body)
		}
	}
	const first = `"receipts": [{"index": 0, "id": "A", "outcome": "created"}]`
	for name, c := range map[string]struct {
		producer http.HandlerFunc
		want     []outcome
	}{
		"a receipt is missing": {answer(200, "", `{`+first+`}`), []outcome{created, unclear}},
		"one is refused":       {answer(503, "1", `{`+first+`, "failures": [{"index": 1, "status": 503, "detail": "`+full+`"}]}`), []outcome{created, refused}},
		"Redis is away":        {answer(503, "1", `{"detail": "Redis is unavailable"}`), []outcome{unknown, unknown}},
		"no Retry-After":       {answer(503, "", `{"detail": "`+full+`"}`), []outcome{unclear, unclear}},
		"an internal error":    {answer(500, "1", `OOM`), []outcome{unclear, unclear}},
		"the producer dies":    {func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, []outcome{unknown, unknown}},
		"no producer":          {nil, []outcome{refused, refused}},
	} {
		server := httptest.NewServer(c.producer)
		if c.producer == nil {
			server.Close()
		}
		var got []outcome
		for _, s := range (intake{server.Client()}).send(t.Context(), server.URL, []*history{{}, {number: 1}}) {
			got = append(got, s.outcome)
		}
		if server.Close(); !slices.Equal(got, c.want) {
			t.Errorf("%s: the outcomes are %q, and should be %q", name, got, c.want)
		}
	}
}
