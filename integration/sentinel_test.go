package integration

import (
	"net/http"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/duestream/duestream/integration/redistopo"
)

// outliveMaster shows that running daemons follow a failover of the master of the queue "q".
func (s *site) outliveMaster(failOver func()) {
	s.Helper()
	s.start("reaper", "run")
	consumer := s.start("consumer", "run", "--queue", "q", "--print")
	_, url := s.serve()
	pass := func(body string) {
		s.waitFor("a send", func() bool {
			return s.request(http.MethodPost, url+"/v1/queues/q/messages?delay=1ms", body).status == http.StatusCreated
		})
		consumer.await(&consumer.stdout, body)
	}
	pass("before")
	failOver()
	pass("after")
}

func TestSentinelWithOneOfThemHungAndAMasterThatHangs(t *testing.T) {
	t.Parallel()
	watched := redistopo.NewSentinel(t, redistopo.Options{Replicas: 1, Password: "secret"})
	s := topoSite(t, watched.URL(), nil)
	watched.Sentinels[0].Freeze()
	s.tourBriefly(redis.NewFailoverClient(&redis.FailoverOptions{
		MasterName: redistopo.MasterName, SentinelAddrs: []string{watched.Sentinels[1].Addr}, Password: "secret", SentinelPassword: "secret",
	}))
	watched.Sentinels[0].Thaw()
	watched.WaitHealthy()
	s.outliveMaster(func() {
		watched.Master().Freeze()
		watched.Master()
	})
}
