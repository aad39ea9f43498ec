package topology

import (
	"net/http"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/duestream/duestream/integration/harness/redistopo"
	"github.com/duestream/duestream/integration/harness/site"
)

// outliveMaster shows that running daemons follow a failover of the master of the queue "q".
func outliveMaster(s *site.Site, failOver func()) {
	s.Helper()
	s.Start("reaper", "run")
	consumer := s.Start("consumer", "run", "--queue", "q", "--print")
	_, url := s.Serve()
	pass := func(body string) {
		s.WaitFor("a send", func() bool {
			return s.Request(http.MethodPost, url+"/v1/queues/q/messages?delay=1ms", body).Status == http.StatusCreated
		})
		consumer.Await(&consumer.Stdout, body)
	}
	pass("before")
	failOver()
	pass("after")
}

func TestSentinelWithOneOfThemHungAndAMasterThatHangs(t *testing.T) {
	t.Parallel()
	watched := redistopo.NewSentinel(t, redistopo.Options{Replicas: 1, Password: "secret"})
	s := site.At(t, watched.URL(), nil)
	watched.Sentinels[0].Freeze()
	tourBriefly(s, redis.NewFailoverClient(&redis.FailoverOptions{
		MasterName: redistopo.MasterName, SentinelAddrs: []string{watched.Sentinels[1].Addr}, Password: "secret", SentinelPassword: "secret",
	}))
	watched.Sentinels[0].Thaw()
	watched.WaitHealthy()
	outliveMaster(s, func() {
		watched.Master().Freeze()
		watched.Master()
	})
}
