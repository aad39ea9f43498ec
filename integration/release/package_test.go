package release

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

	"github.com/duestream/duestream/integration/harness/site"
)

const (
	packagedModule = "github.com/duestream/duestream"
	packagedTag    = "v0.9.0"
)

var packagedPrograms = []string{"consumer", "duectl", "producer", "reaper"}

func TestEachWayToInstallRunsTheMainJob(t *testing.T) {
	s := site.New(t)
	s.Env = append(slices.DeleteFunc(s.Env, func(v string) bool { return strings.HasPrefix(v, "GIT_") }),
		"GOFLAGS="+os.Getenv("GOFLAGS")+" -buildvcs=auto", "GOWORK=off", "GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_CONFIG_NOSYSTEM=1")
	checkout := cloneWorkingTree(s)
	for _, way := range []struct {
		name string
		test func(s *site.Site, checkout string)
	}{
		{"archive", installFromArchive},
		{"go install", installWithGo},
		{"library", installAsLibrary},
		{"bad options", packageWrongly},
	} {
		t.Run(way.name, func(t *testing.T) {
			way.test(&site.Site{T: t, Addr: s.Addr, Dir: t.TempDir(), Env: slices.Clone(s.Env)}, checkout)
		})
	}
}

// cloneWorkingTree commits the files as they are now to a new repository, and clones that by its URL.
// It neither needs nor touches a repository of their own.
func cloneWorkingTree(s *site.Site) string {
	s.Helper()
	tree := site.Path(".")
	git, origin := s.Tool("git"), filepath.Join(s.Dir, "origin.git")
	s.Run(git, "init", "--quiet", "--bare", origin)
	for _, step := range [][]string{{"add", "--all"}, {"commit", "--quiet", "--message", "Snapshot"}, {"tag", packagedTag}} {
		s.Run(git, append([]string{"-C", tree, "--git-dir", origin, "--work-tree", ".", "-c", "user.name=test", "-c", "user.email=test@example.com"}, step...)...)
	}
	s.Run(git, "clone", "--quiet", "file://"+origin, "checkout")
	return filepath.Join(s.Dir, "checkout")
}

func packagerArgs(checkout string, options ...string) []string {
	return append([]string{"run", "-C", checkout, "-tags", "packager", "./deploy/package"}, options...)
}

func installFromArchive(s *site.Site, checkout string) {
	site.PlainPrograms(s) // Two builds at once would each compile everything.
	s.Run(s.Tool("go"), packagerArgs(checkout, "-platforms", runtime.GOOS+"/"+runtime.GOARCH, "-out", s.Dir)...)
	name := "duestream-" + packagedTag + "-" + runtime.GOOS + "-" + runtime.GOARCH
	site.Equal(s, s.Run("/bin/sh", "-c", "sha256sum -c SHA256SUMS || shasum -a 256 -c SHA256SUMS"), name+".tar.gz: OK\n")
	s.Run(s.Tool("tar"), "-xzf", name+".tar.gz")

	for _, file := range []string{"LICENSE", "README.md", "docs/commands.md", "licenses/github.com/redis/go-redis/v9/LICENSE"} {
		if s.ReadFile(filepath.Join(name, file)) == "" {
			s.Errorf("the archive lacks %s", file)
		}
	}
	s.OK(fs.WalkDir(os.DirFS(checkout), "deploy", func(file string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		if packed := s.ReadFile(filepath.Join(name, file)) != ""; packed == strings.HasPrefix(file, "deploy/package/") {
			s.Errorf("%s is in the archive: %v", file, packed)
		}
		return nil
	}))
	bin := filepath.Join(s.Dir, name, "bin")
	for _, program := range packagedPrograms {
		info, err := buildinfo.ReadFile(filepath.Join(bin, program))
		s.OK(err)
		site.Equal(s, slices.Contains(info.Settings, debug.BuildSetting{Key: "CGO_ENABLED", Value: "0"}), true)
		site.Equal(s, info.Main.Version, "(devel)") // So the version can only be the linker's.
	}
	runInstalledJob(s, bin, "archive")
}

func installWithGo(s *site.Site, checkout string) {
	bin := filepath.Join(s.Dir, "bin")
	s.Env = append(s.Env, "GOBIN="+bin)
	s.Run(s.Tool("go"), site.GoArgs("install", checkout, "./...")...)
	runInstalledJob(s, bin, "installed")
}

// runInstalledJob places two orders, pays one and lets the other time out, with no Go to be found.
func runInstalledJob(s *site.Site, bin, namespace string) {
	entries, err := os.ReadDir(bin)
	s.OK(err)
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	site.Equal(s, names, packagedPrograms)

	s.OnlyOnPath(map[string]string{})
	s.Env = append(s.Env, "DUESTREAM_NAMESPACE="+namespace)
	for _, program := range packagedPrograms {
		site.Equal(s, s.Run(filepath.Join(bin, program), "--version"), program+" version "+packagedTag+"\n")
	}
	producer, duectl := filepath.Join(bin, "producer"), filepath.Join(bin, "duectl")
	// With no reaper yet, the paid order cannot fire before it is cancelled, and would before the other.
	s.Run(producer, "send", "--queue", "default", "--key", "paid", "--delay", "200ms", "paid")
	s.Run(duectl, "cancel", "--queue", "default", "--key", "paid")
	up := s.Start(duectl, "up", "--redis", "redis://"+s.Addr, "--listen", "127.0.0.1:0")
	up.Await(&up.Stderr, "duestream is up")
	receipt := site.Decode[site.Message](s, s.Run(producer, "send", "--queue", "default", "--key", "unpaid", "--delay", "300ms", "--json", "unpaid"))

	fired := site.Decode[site.Message](s, up.Await(&up.Stdout, `.*\n`))
	site.Equal(s, time.Now().Before(receipt.DueAt), false)
	site.Equal(s, []string{fired.ID, fired.Key, fired.Body}, []string{receipt.ID, "unpaid", "unpaid"})
	oneOrderClosedAndOnePaid(s, "default")
	up.End(syscall.SIGTERM)
}

func oneOrderClosedAndOnePaid(s *site.Site, queue string) {
	s.Helper()
	totals := s.Drained(queue).Totals
	site.Equal(s, []int{totals.Sent, totals.Cancelled, totals.Handled}, []int{2, 1, 1})
}

// libraryModules are all that importing mq may link: go-redis, the cron parser, the OpenTelemetry
// API, and what those need. No CLI, SDK, exporter, Docker client or miniredis.
var libraryModules = []string{
	packagedModule,
	"github.com/redis/go-redis/v9", "github.com/cespare/xxhash/v2", "go.uber.org/atomic", "golang.org/x/sys",
	"github.com/netresearch/go-cron",
	"go.opentelemetry.io/otel", "go.opentelemetry.io/otel/metric", "go.opentelemetry.io/otel/trace",
}

func installAsLibrary(s *site.Site, checkout string) {
	goTool := s.Tool("go")
	s.OK(os.CopyFS(s.Dir, os.DirFS("testdata/shop")))
	sums, err := os.ReadFile(filepath.Join(checkout, "go.sum"))
	s.OK(err)
	s.WriteFile("go.sum", string(sums)) // It saves asking the checksum database.
	s.Run(goTool, "mod", "init", "example.com/shop")
	s.Run(goTool, "mod", "edit", "-require", packagedModule+"@v0.0.0", "-replace", packagedModule+"="+checkout)
	s.Run(goTool, site.GoArgs("build", s.Dir, "-mod=mod")...)

	shop := filepath.Join(s.Dir, "shop")
	site.Equal(s, s.Run(shop, s.Addr), "closed unpaid\n")
	oneOrderClosedAndOnePaid(s, "orders")
	info, err := buildinfo.ReadFile(shop)
	s.OK(err)
	site.Equal(s, slices.ContainsFunc(info.Deps, func(module *debug.Module) bool { return module.Path == packagedModule }), true)
	for _, module := range info.Deps {
		if !slices.Contains(libraryModules, module.Path) {
			s.Errorf("importing mq links %s", module.Path)
		}
	}
}

func packageWrongly(s *site.Site, checkout string) {
	refuses := func(words string, options ...string) {
		s.Helper()
		said, err := s.Command(s.Tool("go"), packagerArgs(checkout, append(options, "-out", s.Dir)...)...).CombinedOutput()
		s.Contains(string(said), words)
		site.Equal(s, err != nil, true)
	}
	refuses(`there is no platform "windows/amd64"`, "-platforms", "windows/amd64")
	refuses(`version "1 -X a=b" may have only`, "-version", "1 -X a=b")
	s.OK(os.RemoveAll(filepath.Join(checkout, ".git")))
	refuses("give -version, since git does not know it")
}
