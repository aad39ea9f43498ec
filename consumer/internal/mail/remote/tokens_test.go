package remote

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"
)

func TestTokensAreRenewedEarlyAndOutlastAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var fetches int
		var failure error
		tokens := NewTokens(func(context.Context) (string, time.Duration, error) {
			fetches++
			return fmt.Sprint(fetches), time.Hour, failure
		})
		after := func(wait time.Duration, want string, wantFetches int) {
			t.Helper()
			time.Sleep(wait)
			if got, err := tokens.get(t.Context(), ""); got != want || (err != nil) != (want == "") || fetches != wantFetches {
				t.Fatalf("got %q, %v after %d fetches; want %q after %d", got, err, fetches, want, wantFetches)
			}
		}
		after(0, "1", 1)
		after(55*time.Minute, "1", 1)
		after(2*time.Minute, "2", 2)
		failure = errors.New("down")
		after(57*time.Minute, "2", 3)
		after(4*time.Minute, "", 4)
		failure = nil
		after(time.Second, "", 4)
		after(time.Second, "5", 5)
	})
}

func TestGivingUpOnATokenFailsNoOneElse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tokens := NewTokens(func(ctx context.Context) (string, time.Duration, error) {
			select {
			case <-ctx.Done():
				return "", 0, ctx.Err()
			case <-time.After(time.Minute):
				return "token", time.Hour, nil
			}
		})
		// The first gives up while it fetches, and the second while it waits.
		for _, patience := range []time.Duration{2 * time.Second, time.Second} {
			go func() {
				ctx, cancel := context.WithTimeout(t.Context(), patience)
				defer cancel()
				if _, err := tokens.get(ctx, ""); !errors.Is(err, context.DeadlineExceeded) {
					t.Errorf("after %v: %v", patience, err)
				}
			}()
			synctest.Wait()
		}
		if token, err := tokens.get(t.Context(), ""); token != "token" {
			t.Errorf("got %q, %v", token, err)
		}
	})
}
