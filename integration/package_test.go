package integration

import (
	"debug/buildinfo"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

const (
	packagedModule = "github.com/duestream/duestream"
	packagedTag    = "v0.9.0"
)

var packagedPrograms = []string{"consumer", "duectl", "producer", "reaper"}

func TestEachWayToInstallRunsTheMainJob(t *testing.T) {
	s := newSite(t)
	s.env = append(slices.DeleteFunc(s.env, func(v string) bool { return strings.HasPrefix(v, "GIT_") }),
		"GOFLAGS="+os.Getenv("GOFLAGS")+" -buildvcs=auto", "GOWORK=off", "GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_CONFIG_NOSYSTEM=1")
	checkout := s.cloneWorkingTree()
	for _, way := range []struct {
		name string
		test func(s *site, checkout string)
	}{
		{"archive", (*site).installFromArchive},
		{"go install", (*site).installWithGo},
		{"library", (*site).installAsLibrary},
		{"bad options", (*site).packageWrongly},
	} {
		t.Run(way.name, func(t *testing.T) {
			way.test(&site{T: t, addr: s.addr, dir: t.TempDir(), env: slices.Clone(s.env)}, checkout)
		})
	}
}

// cloneWorkingTree commits the files as they are now to a new repository, and clones that by its URL.
// It neither needs nor touches a repository of their own.
func (s *site) cloneWorkingTree() string {
	s.Helper()
	tree, err := filepath.Abs("..")
	s.ok(err)
	git, origin := s.deployTool("git"), filepath.Join(s.dir, "origin.git")
	s.run(git, "init", "--quiet", "--bare", origin)
	for _, step := range [][]string{{"add", "--all"}, {"commit", "--quiet", "--message", "Snapshot"}, {"tag", packagedTag}} {
		s.run(git, append([]string{"-C", tree, "--git-dir", origin, "--work-tree", ".", "-c", "user.name=test", "-c", "user.email=test@example.com"}, step...)...)
	}
	s.run(git, "clone", "--quiet", "file://"+origin, "checkout")
	return filepath.Join(s.dir, "checkout")
}

func packagerArgs(checkout string, options ...string) []string {
	return append([]string{"run", "-C", checkout, "-tags", "packager", "./deploy/package"}, options...)
}

func (s *site) installFromArchive(checkout string) {
	_, err := plainBinaries() // Two builds at once would each compile everything.
	s.ok(err)
	s.run(s.deployTool("go"), packagerArgs(checkout, "-platforms", runtime.GOOS+"/"+runtime.GOARCH, "-out", s.dir)...)
	name := "duestream-" + packagedTag + "-" + runtime.GOOS + "-" + runtime.GOARCH
	equal(s, s.run("/bin/sh", "-c", "sha256sum -c SHA256SUMS || shasum -a 256 -c SHA256SUMS"), name+".tar.gz: OK\n")
	s.run(s.deployTool("tar"), "-xzf", name+".tar.gz")

	for _, file := range []string{"LICENSE", "README.md", "docs/commands.md", "licenses/github.com/redis/go-redis/v9/LICENSE"} {
		if s.read(filepath.Join(name, file)) == "" {
			s.Errorf("the archive lacks %s", file)
		}
	}
	s.ok(fs.WalkDir(os.DirFS(checkout), "deploy", func(file string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		if packed := s.read(filepath.Join(name, file)) != ""; packed == strings.HasPrefix(file, "deploy/package/") {
			s.Errorf("%s is in the archive: %v", file, packed)
		}
		return nil
	}))
	bin := filepath.Join(s.dir, name, "bin")
	for _, program := range packagedPrograms {
		info, err := buildinfo.ReadFile(filepath.Join(bin, program))
		s.ok(err)
		equal(s, slices.Contains(info.Settings, debug.BuildSetting{Key: "CGO_ENABLED", Value: "0"}), true)
		equal(s, info.Main.Version, "(devel)") // So the version can only be the linker's.
	}
	s.runInstalledJob(bin, "archive")
}

func (s *site) installWithGo(checkout string) {
	bin := filepath.Join(s.dir, "bin")
	s.env = append(s.env, "GOBIN="+bin)
	s.run(s.deployTool("go"), goLikeTests("install", checkout, "./...")...)
	s.runInstalledJob(bin, "installed")
}

// runInstalledJob places two orders, pays one and lets the other time out, with no Go to be found.
func (s *site) runInstalledJob(bin, namespace string) {
	entries, err := os.ReadDir(bin)
	s.ok(err)
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	equal(s, names, packagedPrograms)

	s.onlyOnPath(map[string]string{})
	s.env = append(s.env, "DUESTREAM_NAMESPACE="+namespace)
	for _, program := range packagedPrograms {
		equal(s, s.run(filepath.Join(bin, program), "--version"), program+" version "+packagedTag+"\n")
	}
	producer, duectl := filepath.Join(bin, "producer"), filepath.Join(bin, "duectl")
	// With no reaper yet, the paid order cannot fire before it is cancelled, and would before the other.
	s.run(producer, "send", "--queue", "default", "--key", "paid", "--delay", "200ms", "paid")
	s.run(duectl, "cancel", "--queue", "default", "--key", "paid")
	up := s.start(duectl, "up", "--redis", "redis://"+s.addr, "--listen", "127.0.0.1:0")
	up.await(&up.stderr, "duestream is up")
	receipt := decode[message](s, s.run(producer, "send", "--queue", "default", "--key", "unpaid", "--delay", "300ms", "--json", "unpaid"))

	fired := decode[message](s, up.await(&up.stdout, `.*\n`))
	equal(s, time.Now().Before(receipt.DueAt), false)
	equal(s, []string{fired.ID, fired.Key, fired.Body}, []string{receipt.ID, "unpaid", "unpaid"})
	s.oneOrderClosedAndOnePaid("default")
	up.end(syscall.SIGTERM)
}

func (s *site) oneOrderClosedAndOnePaid(queue string) {
	s.Helper()
	totals := s.drained(queue).Totals
	equal(s, []int{totals.Sent, totals.Cancelled, totals.Handled}, []int{2, 1, 1})
}

// libraryModules are all that importing mq may link: go-redis, the cron parser, the OpenTelemetry
// API, and what those need. No CLI, SDK, exporter, Docker client or miniredis.
var libraryModules = []string{
	packagedModule,
	"github.com/redis/go-redis/v9", "github.com/cespare/xxhash/v2", "go.uber.org/atomic", "golang.org/x/sys",
	"github.com/netresearch/go-cron",
	"go.opentelemetry.io/otel", "go.opentelemetry.io/otel/metric", "go.opentelemetry.io/otel/trace",
}

func (s *site) installAsLibrary(checkout string) {
	goTool := s.deployTool("go")
	s.ok(os.CopyFS(s.dir, os.DirFS("testdata/shop")))
	sums, err := os.ReadFile(filepath.Join(checkout, "go.sum"))
	s.ok(err)
	s.write("go.sum", string(sums)) // It saves asking the checksum database.
	s.run(goTool, "mod", "init", "example.com/shop")
	s.run(goTool, "mod", "edit", "-require", packagedModule+"@v0.0.0", "-replace", packagedModule+"="+checkout)
	s.run(goTool, goLikeTests("build", s.dir, "-mod=mod")...)

	shop := filepath.Join(s.dir, "shop")
	equal(s, s.run(shop, s.addr), "closed unpaid\n")
	s.oneOrderClosedAndOnePaid("orders")
	info, err := buildinfo.ReadFile(shop)
	s.ok(err)
	equal(s, slices.ContainsFunc(info.Deps, func(module *debug.Module) bool { return module.Path == packagedModule }), true)
	for _, module := range info.Deps {
		if !slices.Contains(libraryModules, module.Path) {
			s.Errorf("importing mq links %s", module.Path)
		}
	}
}

func (s *site) packageWrongly(checkout string) {
	refuses := func(words string, options ...string) {
		s.Helper()
		said, err := s.command(s.deployTool("go"), packagerArgs(checkout, append(options, "-out", s.dir)...)...).CombinedOutput()
		s.contains(string(said), words)
		equal(s, err != nil, true)
	}
	refuses(`there is no platform "windows/amd64"`, "-platforms", "windows/amd64")
	refuses(`version "1 -X a=b" may have only`, "-version", "1 -X a=b")
	s.ok(os.RemoveAll(filepath.Join(checkout, ".git")))
	refuses("give -version, since git does not know it")
}
