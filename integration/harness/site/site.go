// Package site is the harness of the integration tests. A [Site] gives a test a Redis and a folder
// of its own, runs the built programs there, and checks what they print.
package site

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/duestream/duestream/common/mq"
	"github.com/duestream/duestream/common/mqtest"
	"github.com/duestream/duestream/common/service/cli/cliapp"
	"github.com/duestream/duestream/integration/harness/redistopo"
)

// A Site is a Redis of the test's own, and the environment in which the binaries use it.
type Site struct {
	*testing.T
	Dir string   // where the programs run
	Env []string // of the programs that start from now on

	// These reach Redis without the programs. Only [New] sets them.
	Addr   string
	Redis  *redis.Client
	Client *mq.Client
}

// New returns a site with an empty Redis, and makes the test parallel.
func New(t *testing.T) *Site {
	t.Helper()
	t.Parallel()
	addr := mqtest.Redis(t)
	s := At(t, "redis://"+addr, nil)
	s.Addr = addr
	s.Redis = redis.NewClient(&redis.Options{Addr: addr, ReadTimeout: time.Minute})
	s.Client = s.NewClient(s.Redis, 0)
	return s
}

// At returns a site on servers that the test has started itself.
func At(t *testing.T, url string, certificates *redistopo.Certificates) *Site {
	t.Helper()
	Programs(t) // The build must not count against the first wait.
	s := &Site{T: t, Dir: t.TempDir()}
	s.Env = append(slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "DUESTREAM_") }),
		cliapp.RedisVariable+"="+url, RaceOptions)
	if c := certificates; c != nil {
		s.Env = append(s.Env, cliapp.RedisCAVariable+"="+c.CA, cliapp.RedisCertVariable+"="+c.ClientCert, cliapp.RedisKeyVariable+"="+c.ClientKey)
	}
	return s
}

// ReadFile returns a file of the site's folder, or "" while there is none.
func (s *Site) ReadFile(name string) string {
	text, _ := os.ReadFile(filepath.Join(s.Dir, name))
	return string(text)
}

// WriteFile writes a file in the site's folder.
func (s *Site) WriteFile(name, text string) {
	s.Helper()
	s.OK(os.WriteFile(filepath.Join(s.Dir, name), []byte(text), 0o600))
}
