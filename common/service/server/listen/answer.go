package listen

import (
	"context"
	"errors"
	"net/http"

	"github.com/duestream/duestream/common/mq"
	"github.com/duestream/duestream/common/service/cli/render"
)

// StatusOf is the status that an error of package mq calls for.
func StatusOf(err error) int {
	switch {
	case errors.Is(err, mq.ErrInvalid):
		return http.StatusBadRequest
	case errors.Is(err, mq.ErrNotFound):
		return http.StatusNotFound
	case errors.Is(err, mq.ErrWrongState):
		return http.StatusConflict
	case errors.Is(err, mq.ErrFull):
		return http.StatusTooManyRequests
	case errors.Is(err, mq.ErrUnavailable), errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled):
		return http.StatusServiceUnavailable
	}
	return http.StatusInternalServerError
}

// Problem is an error as RFC 9457 has it.
type Problem struct {
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail"`
}

// NewProblem gives a problem the title of its status.
func NewProblem(status int, detail string) Problem {
	return Problem{Title: http.StatusText(status), Status: status, Detail: detail}
}

// WriteProblem answers with an error.
func WriteProblem(w http.ResponseWriter, status int, detail string) {
	WriteExtendedProblem(w, status, NewProblem(status, detail))
}

// WriteExtendedProblem answers with a struct that embeds a Problem.
func WriteExtendedProblem(w http.ResponseWriter, status int, problem any) {
	write(w, status, "application/problem+json", problem)
}

// WriteJSON answers with a result.
func WriteJSON(w http.ResponseWriter, status int, result any) {
	write(w, status, "application/json", result)
}

func write(w http.ResponseWriter, status int, contentType string, value any) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_ = render.WriteJSON(w, value) // It fails only if the caller has gone.
}
