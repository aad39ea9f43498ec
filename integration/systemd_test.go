//go:build linux

package integration

import (
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/duestream/duestream/integration/redistopo"
)

var systemdServices = []string{"duestream-producer.service", "duestream-reaper.service", "duestream-consumer@7401.service"}

// installUnits makes the site's folder the root of a system that has duestream installed.
func (s *site) installUnits() {
	s.Helper()
	s.ok(os.CopyFS(filepath.Join(s.dir, "etc/systemd/system"), os.DirFS("../deploy/systemd")))
	for _, target := range []string{"sysinit", "basic", "multi-user"} {
		s.write("etc/systemd/system/"+target+".target", "[Unit]\nDefaultDependencies=no\n")
	}
	// Only that they can be run is checked.
	for _, program := range []string{"usr/local/bin/producer", "usr/local/bin/consumer", "usr/local/bin/reaper", "bin/kill"} {
		s.ok(os.MkdirAll(filepath.Join(s.dir, filepath.Dir(program)), 0o755))
		s.ok(os.WriteFile(filepath.Join(s.dir, program), []byte("#!/bin/sh\n"), 0o755))
	}
}

// verifyUnits returns all that systemd has to say of them. It exits with 0 after a mere warning.
func (s *site) verifyUnits() string {
	args := append([]string{"verify", "--root", s.dir, "duestream.target"}, systemdServices...)
	said, err := s.command(s.deployTool("systemd-analyze"), args...).CombinedOutput()
	if err != nil {
		return string(said) + err.Error()
	}
	return string(said)
}

func TestSystemdAcceptsTheUnits(t *testing.T) {
	s := newSite(t)
	s.installUnits()
	s.run(s.deployTool("systemctl"), "--root", s.dir, "enable", "duestream.target", "duestream-consumer@7401")
	_, err := os.Lstat(filepath.Join(s.dir, "etc/systemd/system/duestream.target.wants/duestream-consumer@7401.service"))
	s.ok(err)
	equal(s, s.verifyUnits(), "")

	// A service that missed the shared settings would score above 9, of 10.
	for _, service := range systemdServices {
		s.run(s.deployTool("systemd-analyze"), "security", "--offline=true", "--threshold=25", "--root", s.dir, service)
	}

	const shared = "etc/systemd/system/duestream-.service.d/common.conf"
	s.write(shared, s.read(shared)+"Misspelt=yes\n")
	s.contains(s.verifyUnits(), "Misspelt")
}

// No systemd runs here, so this does its part: it fills in and starts each unit's command.
func TestSystemdCommandsRunAPipeline(t *testing.T) {
	s := newSite(t)
	l := s.newLedger("orders")
	s.write("duestream.yml", s.deployFile("duestream.yml"))
	intake := redistopo.ReserveAddress(s)
	s.env = append(s.env, "ORDERS_URL="+l.url)

	var daemons []*daemon
	for _, unit := range []string{"duestream-producer.service", "duestream-reaper.service", "duestream-consumer@.service"} {
		text, metrics := s.deployFile("systemd/"+unit), redistopo.ReserveAddress(s)
		variables := map[string]string{}
		for _, match := range regexp.MustCompile(`(?m)^Environment=(\w+)=(.*)`).FindAllStringSubmatch(text, -1) {
			variables[match[1]] = strings.ReplaceAll(match[2], "127.0.0.1:7380", intake)
		}
		line := regexp.MustCompile(`(?m)^ExecStart=/usr/local/bin/(.*)`).FindStringSubmatch(text)[1]
		line = regexp.MustCompile(`127\.0\.0\.1:(\d+|%i)`).ReplaceAllString(line, metrics)
		line = os.Expand(strings.ReplaceAll(line, "/etc/duestream/", ""), func(name string) string { return variables[name] })
		command := strings.Fields(line)
		d := s.start(command[0], command[1:]...)
		s.waitFor(unit+" to be ready", func() bool {
			got, _ := s.try(http.MethodGet, "http://"+metrics+"/readyz", "")
			return got.status == http.StatusOK || d.exited()
		})
		if daemons = append(daemons, d); d.exited() {
			t.Fatalf("%s exited: %v", line, d.Wait())
		}
	}
	stopLoad := l.load("http://"+intake, 0)
	l.awaitProgress()
	stopLoad()
	l.audit(0)
	for _, d := range daemons {
		d.end(syscall.SIGTERM)
	}
}
