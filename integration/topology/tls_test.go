package topology

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/duestream/duestream/common/mq"
	"github.com/duestream/duestream/integration/harness/redistopo"
	"github.com/duestream/duestream/integration/harness/site"
)

func TestTLSWithAnOwnAuthorityAndAClientCertificate(t *testing.T) {
	t.Parallel()
	certificates := redistopo.NewCertificates(t)
	node := redistopo.Single(t, redistopo.Options{TLS: certificates, Password: "p/w @1"})
	s := site.At(t, node.URL(), nil)
	tourBriefly(s, redis.NewClient(&redis.Options{Addr: node.Addr, Password: "p/w @1", TLSConfig: certificates.ClientConfig()}),
		"--redis-ca", certificates.CA, "--redis-cert", certificates.ClientCert, "--redis-key", certificates.ClientKey)

	// The file's paths start from its folder, and one file may hold both the certificate and its key.
	s.OK(os.Mkdir(filepath.Join(s.Dir, "etc"), 0o700))
	s.WriteFile("etc/ca.pem", tlsText(s, certificates.CA))
	s.WriteFile("etc/client.pem", tlsText(s, certificates.ClientCert, certificates.ClientKey))
	s.WriteFile("etc/duestream.yml", "redis_ca: ca.pem\nredis_cert: client.pem\n")
	s.Contains(s.Run("duectl", "stats", "--config", "etc/duestream.yml"), "brief")
}

func tlsText(s *site.Site, files ...string) string {
	s.Helper()
	var all strings.Builder
	for _, file := range files {
		text, err := os.ReadFile(file)
		s.OK(err)
		all.Write(text)
	}
	return all.String()
}

func TestTLSRenewalNeedsNoRestart(t *testing.T) {
	t.Parallel()
	old, renewed := redistopo.NewCertificates(t), redistopo.NewCertificates(t)
	node := redistopo.Single(t, redistopo.Options{TLS: old})
	s := site.At(t, node.URL(), nil)
	s.WriteFile("client.pem", tlsText(s, old.ClientCert, old.ClientKey))
	_, url := s.Serve("--redis-ca", old.CA, "--redis-cert", "client.pem")
	tourPost(s, url+"/v1/queues/q/messages", "before")

	node.Do("CONFIG", "SET", "tls-ca-cert-file", renewed.CA, "tls-session-caching", "no")
	node.Do("CLIENT", "KILL", "TYPE", "normal")
	site.Equal(s, s.Request("POST", url+"/v1/queues/q/messages", "refused").Status, 503)
	s.WriteFile("client.pem", tlsText(s, renewed.ClientCert, renewed.ClientKey))
	s.WaitFor("a send", func() bool { return s.Request("POST", url+"/v1/queues/q/messages", "after").Status == 201 })
}

func TestTLSDaemonsWaitForARedisThatHangs(t *testing.T) {
	t.Parallel()
	certificates := redistopo.NewCertificates(t)
	node := redistopo.Single(t, redistopo.Options{TLS: certificates})
	s := site.At(t, node.URL(), certificates)
	node.Freeze()
	consumer := s.Start("consumer", "run", "--queue", "q", "--print")
	library := s.NewClient(redis.NewClient(&redis.Options{
		Addr: node.Addr, TLSConfig: certificates.ClientConfig(), DialTimeout: 100 * time.Millisecond, DialerRetries: 1,
	}), 0)
	_, err := library.Send(t.Context(), mq.Message{Queue: "q"})
	site.Equal(s, []bool{errors.Is(err, mq.ErrUnavailable), errors.Is(library.Ping(t.Context()), mq.ErrUnavailable)}, []bool{true, true})
	consumer.Await(&consumer.Stderr, "cannot reach Redis.*"+node.Addr)
	node.Thaw()
	s.Run("producer", "send", "--queue", "q", "thawed")
	consumer.Await(&consumer.Stdout, "thawed")
}

func TestAUnixSocket(t *testing.T) {
	t.Parallel()
	dir, err := os.MkdirTemp("", "due") //nolint:usetesting // The path of a test's own folder can be too long for a socket.
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	socket := filepath.Join(dir, "redis.sock")
	node := redistopo.Single(t, redistopo.Options{Password: "secret", Args: []string{"--unixsocket", socket}})
	// Certificates in the environment are for another Redis.
	s := site.At(t, "unix://:secret@"+socket+"?db=3", redistopo.NewCertificates(t))
	tourBriefly(s, redis.NewClient(&redis.Options{Network: "unix", Addr: socket, Password: "secret", DB: 3}))
	site.Equal(s, node.Do("DBSIZE").Val(), any(int64(0)))
}

func TestAMistakeInTheSetUpEndsEveryProgramAndIsNamed(t *testing.T) {
	t.Parallel()
	const password = "hunter2"
	good, other := redistopo.NewCertificates(t), redistopo.NewCertificates(t)
	secure := redistopo.Single(t, redistopo.Options{TLS: good, Password: password})
	clustered := redistopo.Single(t, redistopo.Options{Password: password, Args: []string{"--cluster-enabled", "yes", "--cluster-port", strconv.Itoa(redistopo.ReservePort(t))}})
	watched := redistopo.NewSentinel(t, redistopo.Options{Password: password})
	plain, sentinel := watched.Nodes[0], watched.Sentinels[0]
	at := func(scheme string, node *redistopo.Node, rest string) string {
		return "--redis=" + scheme + "://:" + password + "@" + node.Addr + rest
	}
	ca, cert, key := "--redis-ca="+good.CA, "--redis-cert="+good.ClientCert, "--redis-key="+good.ClientKey
	tls := at("rediss", secure, "")
	s := site.At(t, "", nil)

	programs := [][]string{
		{"duectl", "stats"}, {"reaper", "run"}, {"consumer", "run", "--queue=q", "--print"}, {"producer", "serve", "--listen=127.0.0.1:0"},
		{"producer", "send", "--queue=q", "x"},
	}
	for i, c := range []struct {
		args  []string
		code  int
		words string
	}{
		{[]string{tls, cert, key}, 1, "is not trusted (x509: "},
		{[]string{tls, "--redis-ca", other.CA, cert, key}, 1, "signed by unknown authority"},
		{[]string{strings.Replace(tls, "127.0.0.1", "localhost", 1), ca, cert, key}, 1, "localhost): check the URL's host"},
		{[]string{tls, ca}, 1, "give --redis-cert and --redis-key"},
		{[]string{tls, ca, "--redis-cert", other.ClientCert, "--redis-key", other.ClientKey}, 1, "refuses the certificate of --redis-cert"},
		{[]string{at("redis", secure, "")}, 1, "speaks TLS: use rediss"},
		{[]string{at("rediss", plain, ""), ca}, 1, "does not speak TLS"},
		{[]string{at("rediss+cluster", clustered, ""), ca}, 1, "does not speak TLS"},
		{[]string{at("redis", clustered, "")}, 1, "is a node of a cluster: use redis+cluster://"},
		{[]string{at("redis", sentinel, "")}, 1, "is a Sentinel"},
		{[]string{at("redis+cluster", plain, "")}, 1, "is a single Redis"},
		{[]string{at("redis+sentinel", plain, "/main?sentinel_password="+password)}, 1, "is a single Redis"},
		{[]string{at("redis+sentinel", sentinel, "/mian?sentinel_password="+password)}, 1, `knows no master "mian"`},
		{[]string{at("redis+sentinel", sentinel, "/main")}, 1, "sentinel_password"},
		{[]string{at("redis+sentinel", sentinel, "/main?sentinel_password="+password+"x")}, 1, "sentinel_password"},
		{[]string{strings.Replace(at("redis+sentinel", sentinel, "/main?sentinel_password="+password), "@", "x@", 1)}, 1, "password for Redis is wrong"},
		{[]string{strings.Replace(at("redis+cluster", clustered, ""), "@", "x@", 1)}, 1, "password for Redis is wrong"},
		{[]string{"--redis=redis://" + plain.Addr}, 1, "password for Redis is wrong or missing"},
		{[]string{at("redis", plain, "/99")}, 1, "has no database 99"},
		{[]string{at("redis", plain, ""), ca}, 2, "need a URL that starts with rediss"},
		{[]string{tls, "--redis-ca=absent.pem"}, 2, "--redis-ca: cannot open absent.pem"},
		{[]string{tls, "--redis-ca", good.ClientKey}, 2, "has no certificate"},
		{[]string{tls, "--redis-ca=/dev/zero"}, 2, "has no certificate"},
		{[]string{tls, key}, 2, "--redis-key needs --redis-cert"},
		{[]string{tls, cert}, 2, "--redis-key (not given)"},
		{[]string{tls, cert, "--redis-key", other.ClientKey}, 2, "private key does not match"},
		{[]string{tls, cert, "--redis-key=" + tlsText(s, good.ClientKey)}, 2, "takes the path of a file"},
	} {
		// The programs share the code, so they take turns.
		program := programs[i%len(programs)]
		said := refusal(s, c.code, program[0], append(program[1:], c.args...)...)
		if !strings.Contains(said, c.words) || strings.Contains(said, password) || strings.Contains(said, "BEGIN") {
			t.Errorf("%s %q should say %q and no secret, and said:\n%s", program, c.args, c.words, said)
		}
	}
}

func TestADaemonThatWaitedForRedisStillNamesAMistake(t *testing.T) {
	t.Parallel()
	node := redistopo.Single(t, redistopo.Options{TLS: redistopo.NewCertificates(t)})
	node.Kill()
	s := site.At(t, "redis://"+node.Addr, nil)
	reaper := s.Start("reaper", "run")
	reaper.Await(&reaper.Stderr, "cannot reach Redis")
	node.Restart()
	reaper.Await(&reaper.Stderr, "reaper: .* speaks TLS")
}
