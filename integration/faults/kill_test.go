package faults_test

import (
	"strconv"
	"testing"

	"github.com/duestream/duestream/integration/harness/redistopo"
	"github.com/duestream/duestream/integration/harness/site"
)

func TestKillingEachProcessUnderLoadLosesNothing(t *testing.T) {
	const concurrency, rounds = 8, 3
	s := site.New(t)
	l := s.NewLedger("q")
	s.Run("duectl", "set", "--queue", "q", "--capacity", "400")
	address := redistopo.ReserveAddress(s)
	consumer := []string{"consumer", "run", "--queue", "q", "--url", l.URL, "--concurrency", strconv.Itoa(concurrency)}
	commands := [][]string{{"producer", "serve", "--listen", address}, {"reaper", "run"}, consumer, consumer}
	var daemons []*site.Daemon
	for _, command := range commands {
		daemons = append(daemons, s.Start(command[0], command[1:]...))
	}
	restart := func(i int) {
		_ = daemons[i].Kill()
		daemons[i] = s.Start(commands[i][0], commands[i][1:]...)
	}

	stopLoad := l.Load("http://"+address, 0)
	for range rounds {
		for i := range daemons {
			l.AwaitProgress()
			restart(i)
		}
	}
	// Once more, with every handler of both replicas known to be in the middle of a message.
	l.Occupy(2 * concurrency)
	restart(2)
	restart(3)
	l.AwaitProgress()
	stopLoad()
	l.Audit(2 * concurrency)
}
