package importer

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/duestream/duestream/common/mq"
	"github.com/duestream/duestream/common/mqtest"
)

// A keyed row can only go to its own shard, so the rows that fit are not just the first ones.
func TestResumingSendsExactlyTheRowsThatDidNotFit(t *testing.T) {
	const rows = 2500
	client, file := mqtest.Client(t), []byte("key,body\n")
	for row := range rows {
		file = fmt.Appendf(file, "k%d,x\n", row)
	}
	source, config, created := sourceOf(t, string(file)), Config{Base: mq.Message{NoWait: true}}, 0
	for _, capacity := range []int{400, 1600, 0} {
		if err := client.ConfigureQueue(t.Context(), "q", func(c *mq.QueueConfig) { c.Shards, c.Capacity = 4, capacity }); err != nil {
			t.Fatal(err)
		}
		checked, _ := check(t, source, config)
		report, err := checked.Send(t.Context(), client)
		if errors.Is(err, mq.ErrFull) != (capacity > 0) || report.Duplicate > 0 || report.Unknown != nil || capacity == 400 && len(report.Unsent) < 2 {
			t.Fatalf("capacity %d gave %+v, %v", capacity, report, err)
		}
		created, config.Rows = created+report.Created, report.Unsent
	}
	if created != rows || config.Rows != nil {
		t.Errorf("%d rows were sent, and %v are left", created, config.Rows)
	}
}

func TestAFileThatChangesAfterTheCheckStopsTheImport(t *testing.T) {
	for _, changed := range []string{"body,delay\na,1s\nb,xx\nc,1s\n", "body,delay\na,1s\n"} {
		source := sourceOf(t, "body,delay\na,1s\nb,1s\nc,1s\n")
		checked, _ := check(t, source, Config{})
		if err := os.WriteFile(source.file.Name(), []byte(changed), 0o600); err != nil {
			t.Fatal(err)
		}
		report, err := checked.Send(t.Context(), mqtest.Client(t))
		if !errors.Is(err, errChanged) || report.Created != 1 || !strings.HasSuffix(err.Error(), "--rows 2-") {
			t.Errorf("%q gave %+v, %v", changed, report, err)
		}
	}
}
