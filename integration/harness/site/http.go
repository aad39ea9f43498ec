package site

import (
	"html"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"
)

// Response is an HTTP response that has been read to its end.
type Response struct {
	Status int
	Header http.Header
	Body   string
}

// TryRequest makes a request. Headers are names and values in turn.
func (s *Site) TryRequest(method, url, body string, headers ...string) (Response, error) {
	request, err := http.NewRequestWithContext(s.Context(), method, url, strings.NewReader(body))
	if err != nil {
		return Response{}, err
	}
	for pair := range slices.Chunk(headers, 2) {
		if request.Header.Set(pair[0], pair[1]); pair[0] == "Host" {
			request.Host = pair[1]
		}
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return Response{}, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return Response{response.StatusCode, response.Header, string(text)}, err
}

// Request is [Site.TryRequest] for a server that must answer.
func (s *Site) Request(method, url, body string, headers ...string) Response {
	s.Helper()
	got, err := s.TryRequest(method, url, body, headers...)
	s.OK(err)
	return got
}

var htmlTag = regexp.MustCompile(`<[^>]*>`)

// PageText returns the text of a page, with single spaces.
func PageText(page string) string {
	return strings.Join(strings.Fields(html.UnescapeString(htmlTag.ReplaceAllString(page, " "))), " ")
}

// AwaitPage returns the page once its text matches a pattern.
func (s *Site) AwaitPage(url, pattern string) (page string) {
	s.Helper()
	form := regexp.MustCompile(pattern)
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		if page = s.Request(http.MethodGet, url, "").Body; form.MatchString(PageText(page)) {
			return page
		}
		if time.Now().After(deadline) {
			s.Fatalf("waited a minute for %s at %s, which says:\n%s", pattern, url, PageText(page))
		}
	}
}
