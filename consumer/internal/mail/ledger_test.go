package mail

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"
)

func item(id string, age time.Duration) Item {
	return Item{ID: id, Mail: Mail{MessageID: id, ReceivedAt: time.Now().Add(-age)}}
}

func wantNew(t *testing.T, ledger *Ledger, last bool, items []Item, want ...string) {
	t.Helper()
	var got []string
	for _, m := range ledger.Record(Listing{Items: items, ServerTime: time.Now(), Last: last}) {
		got = append(got, m.MessageID)
	}
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Fatalf("got %q, want %q", got, want)
	}
}

func TestAnOutageLosesNoUnreadMail(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ledger Ledger
		wantNew(t, &ledger, true, nil)
		time.Sleep(72 * time.Hour)
		read, justRead := item("read", 30*time.Hour), item("just read", time.Minute)
		read.Read, justRead.Read = true, true
		wantNew(t, &ledger, false, []Item{item("latest", 0), justRead, read}, "just read", "latest")
		time.Sleep(5 * time.Hour)
		wantNew(t, &ledger, true, []Item{item("earliest", 70*time.Hour)}, "earliest")
		// The round's end vouches only for what came before its start.
		wantNew(t, &ledger, true, []Item{item("during the pause", 4*time.Hour), item("moved in", 40*time.Hour)}, "during the pause")
		if len(ledger.Seen) != 0 {
			t.Errorf("%d mails from before the floor are still remembered", len(ledger.Seen))
		}
	})
}

func TestAServerTimeInTheFutureLosesNoMail(t *testing.T) {
	var ledger Ledger
	ledger.Record(Listing{ServerTime: time.Now().AddDate(1, 0, 0), Last: true})
	wantNew(t, &ledger, true, []Item{item("new", 0)}, "new")
}

func TestAReusedMessageID(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ledger Ledger
		wantNew(t, &ledger, true, nil)
		scan := func(id, subject string) Item {
			return Item{ID: id, Mail: Mail{MessageID: "scan", Subject: subject, ReceivedAt: time.Now()}}
		}
		wantNew(t, &ledger, true, []Item{scan("1", "a"), scan("2", "a"), scan("3", "b")}, "scan", "scan")
		wantNew(t, &ledger, true, []Item{{ID: "2", Mail: Mail{ReceivedAt: time.Now()}}}) // a partial update
		time.Sleep(2 * Window)
		wantNew(t, &ledger, true, []Item{scan("4", "a")}, "scan")
	})
}

func TestWhatIsForgottenIsNotNewAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ledger Ledger
		var items []Item
		for i := range maxSightings + 500 {
			items = append(items, item(fmt.Sprint(i), time.Duration(i)*100*time.Millisecond))
		}
		wantNew(t, &ledger, false, items)
		saved, err := SaveState(Owner{}, ledger)
		if err != nil || len(saved) > MaxStateSize-56<<10 {
			t.Fatalf("a full ledger takes %d bytes: %v", len(saved), err)
		}
		ledger = LoadState[Ledger](Owner{}, saved)
		wantNew(t, &ledger, true, nil)
		wantNew(t, &ledger, true, []Item{items[0], items[keptSightings+100], items[len(items)-1], item("new", 0)}, "new")
	})
}

func TestAStateIsNeverCutShort(t *testing.T) {
	if saved, err := SaveState(Owner{}, make([]byte, MaxStateSize)); err == nil {
		t.Errorf("%d bytes were saved", len(saved))
	}
}
