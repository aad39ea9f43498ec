package measure

import (
	"io"
	"testing"
	"testing/synctest"
	"time"
)

func TestDelaysOverlap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		from, sender := io.Pipe()
		receiver, to := io.Pipe()
		go copyLate(to, from, roundTrip)
		began := time.Now()
		go func() {
			defer sender.Close()
			for i := range byte(3) {
				_, _ = sender.Write([]byte{i}) // The reader below would miss it.
				time.Sleep(time.Millisecond)
			}
		}()
		for i := range byte(3) {
			var got [1]byte
			_, err := receiver.Read(got[:])
			want := roundTrip + time.Duration(i)*time.Millisecond
			if err != nil || got[0] != i || time.Since(began) != want {
				t.Fatalf("got byte %d after %v (%v), want %d after %v", got[0], time.Since(began), err, i, want)
			}
		}
	})
}
