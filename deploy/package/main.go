//go:build packager

// This program builds the release archives and their checksums. Run it from the top of a checkout,
// with task package. Its build tag keeps "go install ./..." from installing it.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"
)

var (
	supported = []string{"linux/amd64", "linux/arm64", "darwin/amd64", "darwin/arm64"}
	programs  = []string{"./producer", "./consumer", "./reaper", "./common/cmd/duectl"}
	// A version goes into file names and the linker's flags.
	versionForm = regexp.MustCompile(`^[0-9A-Za-z][0-9A-Za-z.+_-]*$`)
)

const versionVariable = "github.com/duestream/duestream/common/service/cli/cliapp.version"

// A release is one version, for any number of platforms.
type release struct {
	version string
	folder  string
	// date is that of every file, so that the same commit gives the same checksums.
	date time.Time
}

func main() {
	var r release
	flag.StringVar(&r.version, "version", "", "the `version` that the programs report (default: from git describe)")
	flag.StringVar(&r.folder, "out", "dist", "the `folder` to write to")
	platforms := flag.String("platforms", strings.Join(supported, ","), "the `list` to build for")
	flag.Parse()
	log.SetFlags(0)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := r.build(ctx, strings.Split(*platforms, ","))
	stop()
	if err != nil {
		log.Fatal("package: ", err)
	}
}

func (r *release) build(ctx context.Context, platforms []string) error {
	if flag.NArg() > 0 {
		return fmt.Errorf("%q is not an option: see -help", flag.Arg(0))
	}
	for _, platform := range platforms {
		if !slices.Contains(supported, platform) {
			return fmt.Errorf("there is no platform %q: they are %s", platform, strings.Join(supported, ", "))
		}
	}
	if _, err := os.Stat("deploy/package"); err != nil {
		return errors.New("run this from the top of a checkout")
	}
	if err := r.identify(ctx); err != nil {
		return err
	}
	if err := os.MkdirAll(r.folder, 0o755); err != nil { //nolint:gosec // A release is public.
		return err
	}
	var sums []byte
	for _, platform := range slices.Compact(slices.Sorted(slices.Values(platforms))) {
		name := "duestream-" + r.version + "-" + strings.ReplaceAll(platform, "/", "-")
		log.Printf("building %s.tar.gz", filepath.Join(r.folder, name))
		sum, err := r.pack(ctx, platform, name)
		if err != nil {
			return fmt.Errorf("%s: %w", platform, err)
		}
		sums = fmt.Appendf(sums, "%x  %s.tar.gz\n", sum, name)
	}
	return os.WriteFile(filepath.Join(r.folder, "SHA256SUMS"), sums, 0o644) //nolint:gosec // Likewise.
}

// identify asks git for the date, and for the version if none was given.
func (r *release) identify(ctx context.Context) (err error) {
	// With --git-dir, a copy that lies inside another repository does not take that one's version.
	git := func(args ...string) (string, error) {
		return output(exec.CommandContext(ctx, "git", append([]string{"--git-dir=.git"}, args...)...))
	}
	if r.version == "" {
		if r.version, err = git("describe", "--tags", "--always", "--dirty"); err != nil {
			return fmt.Errorf("give -version, since git does not know it: %w", err)
		}
	}
	if !versionForm.MatchString(r.version) {
		return fmt.Errorf("version %q may have only letters, digits and, after the first, any of .+_-", r.version)
	}
	committed, _ := git("log", "-1", "--format=%cI") // There may be no commit.
	if r.date, err = time.Parse(time.RFC3339, committed); err != nil {
		r.date = time.Now().Truncate(time.Second)
	}
	return nil
}

// pack writes the archive of one platform, and returns its SHA-256.
func (r *release) pack(ctx context.Context, platform, name string) ([]byte, error) {
	bin, err := os.MkdirTemp("", "duestream-package-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(bin) //nolint:errcheck // It is among the temporary files.
	linker := "-ldflags=-s -w -X " + versionVariable + "=" + r.version
	if _, err := goFor(ctx, platform, "build", "-trimpath", "-buildvcs=false", linker, "-o", bin); err != nil {
		return nil, err
	}
	files := contents{}
	files.addPrograms(bin)
	if err := errors.Join(files.addDocuments(), files.addLicenses(ctx, platform)); err != nil {
		return nil, err
	}
	return files.write(filepath.Join(r.folder, name+".tar.gz"), name, r.date)
}

// goFor runs a go command on the programs, as they are for a platform.
func goFor(ctx context.Context, platform string, args ...string) (string, error) {
	system, architecture, _ := strings.Cut(platform, "/")
	cmd := exec.CommandContext(ctx, "go", slices.Concat(args, programs)...)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+system, "GOARCH="+architecture)
	return output(cmd)
}

func output(cmd *exec.Cmd) (string, error) {
	text, err := cmd.Output()
	if failure, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%s: %w: %s", cmd.Args[0], err, strings.TrimSpace(string(failure.Stderr)))
	}
	return strings.TrimSpace(string(text)), err
}
