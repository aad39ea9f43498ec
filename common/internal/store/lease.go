package store

import (
	"context"
	"slices"
)

var (
	renewScript = newScript("renew")
	leaveScript = newScript("leave")
)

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

// Leave removes a consumer from the group, if it holds nothing.
func (s *Shard) Leave(ctx context.Context, consumer string) error {
	return s.run(ctx, leaveScript, anyRevision, consumer).Err()
}
