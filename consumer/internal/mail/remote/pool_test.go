package remote

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
)

type countedConnection struct {
	owner Credentials
	open  *atomic.Int32
}

func (c countedConnection) Close() { c.open.Add(-1) }

func TestPoolKeepsItsCapAndItsOwnersApart(t *testing.T) {
	const size = 4
	pool := NewPool[countedConnection](size)
	var open atomic.Int32
	var group sync.WaitGroup
	for worker := range 16 {
		group.Go(func() {
			for i := range 500 {
				owner := Credentials{Login: "ann", Password: fmt.Sprint((worker + i) % 7)}
				connection, found, err := pool.Lease(t.Context(), owner)
				if !found {
					connection = countedConnection{owner, &open}
					open.Add(1)
				}
				if err != nil || connection.owner != owner || open.Load() > size {
					t.Errorf("%v got the connection of %v, with %d open: %v", owner, connection.owner, open.Load(), err)
				}
				if i%5 == 0 {
					connection.Close()
					pool.Release()
				} else {
					pool.Keep(owner, connection)
				}
			}
		})
	}
	group.Wait()
	pool.Close()
	if open.Load() != 0 {
		t.Errorf("%d are left open", open.Load())
	}
}
