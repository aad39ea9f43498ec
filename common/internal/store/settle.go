package store

import (
	"context"
	"encoding/json"
	"slices"
)

var (
	ackScript    = joinLua("prelude/1_shard", "prelude/2_holding", "ack")
	settleScript = newScript("settle")
	renewScript  = newScript("renew")
	leaveScript  = newScript("leave")
)

// Verdict is how an attempt ended.
type Verdict string

// The last three are also the reasons of the dead letters that they make.
const (
	Handled   Verdict = "handled"
	Failed    Verdict = "failed"   // spends an attempt, and runs again after Delay or a backoff
	Snoozed   Verdict = "snoozed"  // runs again after Delay
	Returned  Verdict = "returned" // runs again as it is
	Rejected  Verdict = "rejected"
	Malformed Verdict = "malformed"
	Oversized Verdict = "oversized"
)

// Result is the end of one attempt.
type Result struct {
	Entry   *Entry
	Verdict Verdict
	Error   string
	Delay   *int64

	// Settle sets these.
	Lost bool // the consumer no longer held the message, so nothing changed
	Died bool

	acked bool // so that a second call leaves it out, and does not take it for lost
}

// detail is what settle.lua needs to know of a result.
type detail struct {
	Entry   string  `json:"entry"`
	Verdict Verdict `json:"verdict"`
	Error   string  `json:"error,omitempty"`
	Delay   *int64  `json:"delay,omitempty"`
	ID      string  `json:"id,omitempty"`
	Key     string  `json:"key,omitempty"`
	Dedupe  int64   `json:"dedupe,omitempty"`
	Due     int64   `json:"due,omitempty"`
}

// Size is about how many bytes settling moves inside Redis.
func (r *Result) Size() int {
	if r.Verdict == Handled {
		return 0
	}
	return len(r.Entry.Body) + len(r.Error)
}

// Settle records at most MaxBatch results. After an error it is safe to call again.
func (s *Shard) Settle(ctx context.Context, consumer string, results []*Result) error {
	slices.SortFunc(results, func(a, b *Result) int { return CompareEntries(a.Entry.EntryID, b.Entry.EntryID) })
	acks, others := make([]*Result, 0, len(results)), []*Result(nil)
	for _, result := range results {
		if result.Verdict != Handled || result.Entry.Key != "" {
			others = append(others, result)
		} else if !result.acked {
			acks = append(acks, result)
		}
	}
	if len(acks) > 0 {
		if err := s.ack(ctx, consumer, acks); err != nil {
			return err
		}
	}
	if len(others) > 0 {
		return s.settle(ctx, consumer, others)
	}
	return nil
}

func (s *Shard) ack(ctx context.Context, consumer string, results []*Result) error {
	words := append(s.command(ackScript, anyRevision, 2+len(results)), consumer, len(results))
	indexed := false
	for _, result := range results {
		words, indexed = append(words, &result.Entry.EntryID), indexed || result.Entry.indexed
	}
	for i := 0; indexed && i < len(results); i++ {
		words = append(words, &results[i].Entry.ID)
	}
	lost, err := s.call(ctx, ackScript, words).Int64Slice()
	for _, at := range lost {
		results[at].Lost = true
	}
	for _, result := range results {
		result.acked = err == nil
	}
	return err
}

func (s *Shard) settle(ctx context.Context, consumer string, results []*Result) error {
	details := make([]detail, len(results))
	for i, result := range results {
		entry := result.Entry
		details[i] = detail{Entry: entry.EntryID, Verdict: result.Verdict, Error: result.Error, Delay: result.Delay}
		if d := &details[i]; d.Verdict == Handled {
			d.ID, d.Key, d.Dedupe, d.Due = entry.ID, entry.Key, entry.Dedupe, entry.Due
		}
	}
	reply, err := s.run(ctx, settleScript, anyRevision, consumer, must(json.Marshal(details))).Slice()
	if err != nil {
		return err
	}
	for _, at := range elements[int64](reply[0]) {
		results[at].Lost = true
	}
	for _, at := range elements[int64](reply[1]) {
		results[at].Died = true
	}
	return nil
}

// elements returns the values of one type in an array that is part of a reply.
func elements[T int64 | string](part any) []T {
	array, _ := part.([]any)
	values := make([]T, 0, len(array))
	for _, element := range array {
		if value, ok := element.(T); ok {
			values = append(values, value)
		}
	}
	return values
}

// Renew restarts the leases on entries, and returns those that the consumer no longer holds.
func (s *Shard) Renew(ctx context.Context, consumer string, entries []string) ([]string, error) {
	slices.SortFunc(entries, CompareEntries)
	var lost []string
	for batch := range slices.Chunk(entries, MaxBatch) {
		ids, err := s.run(ctx, renewScript, anyRevision, append([]any{consumer}, boxed(batch)...)...).StringSlice()
		if err != nil {
			return lost, err
		}
		lost = append(lost, ids...)
	}
	return lost, nil
}

func boxed(texts []string) []any {
	args := make([]any, len(texts))
	for i, text := range texts {
		args[i] = text
	}
	return args
}

// Leave removes a consumer from the group, if it holds nothing.
func (s *Shard) Leave(ctx context.Context, consumer string) error {
	return s.run(ctx, leaveScript, anyRevision, consumer).Err()
}
