package streams

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/duestream/duestream/common/mqtest"
)

func TestALagIsRightOrUnknownWhateverIsDeleted(t *testing.T) {
	rdb := redis.NewClient(&redis.Options{Addr: mqtest.Redis(t)})
	defer rdb.Close()
	ctx, random := t.Context(), rand.New(rand.NewPCG(1, 2))
	known, unknown := 0, 0
	for run := range 30 {
		s := Stream{rdb, fmt.Sprint(run)}
		rdb.XGroupCreateMkStream(ctx, s.key, "g", "0")
		for step := 1; step <= 20; step++ {
			switch random.IntN(5) {
			case 0:
				rdb.XDel(ctx, s.key, fmt.Sprint(random.IntN(step), "-0"))
			case 1:
				rdb.Do(ctx, "xreadgroup", "group", "g", "c", "count", 1, "streams", s.key, ">")
			default:
				rdb.Do(ctx, "xadd", s.key, fmt.Sprint(step, "-0"), "n", step)
			}
			detail, err := s.Describe(ctx, "g", 1)
			if err != nil {
				t.Fatal(err)
			}
			group := detail.Groups[0]
			if group.Lag == nil {
				unknown++
				continue
			}
			known++
			if *group.Lag != int64(len(rdb.XRange(ctx, s.key, "("+group.LastDeliveredID, "+").Val())) {
				t.Fatalf("run %d, step %d: the lag is not %d", run, step, *group.Lag)
			}
		}
	}
	if known == 0 || unknown == 0 {
		t.Errorf("%d lags were known, and %d unknown", known, unknown)
	}
}
