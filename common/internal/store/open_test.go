package store

import (
	"errors"
	"log/slog"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/duestream/duestream/common/internal/redistest"
)

func TestAClaimDoesNotOutliveAFreezeOrADelete(t *testing.T) {
	s := New(redistest.Connect(t, &redis.Options{Addr: redistest.Start(t)}), "due", 0, slog.Default())
	settings := versioned{revision: "1", settings: `{"shards": 2, "lease": 1000}`}
	for action, want := range map[string]error{"peek": nil, "freeze": errClaimed, "delete": errClaimed} {
		shard := s.newShard(action, 1, anyRevision)
		claimed, err := shard.settings(t.Context(), "copy", settings)
		if !errors.Is(err, errClaimed) {
			t.Fatalf("a copy to an absent shard gave %v", err)
		}
		must(shard.settings(t.Context(), action, versioned{revision: "2", settings: settings.settings}))
		_, _ = shard.settings(t.Context(), "copy", settings) // Another slow client's claim is no stand-in.

		claimed.revision, claimed.settings = settings.revision, settings.settings
		if _, err := shard.settings(t.Context(), "copy", claimed); !errors.Is(err, want) {
			t.Errorf("a copy with a claim from before a %s gave %v, want %v", action, err, want)
		}
	}
}
