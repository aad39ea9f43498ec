package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/duestream/duestream/integration/redistopo"
)

// numberedRows writes a file whose bodies count from 1, and returns its name.
func (s *site) numberedRows(count int) string {
	s.Helper()
	file := []byte("body\n")
	for row := range count {
		file = fmt.Appendf(file, "%d\n", row+1)
	}
	s.ok(os.WriteFile(filepath.Join(s.dir, "rows.csv"), file, 0o600))
	return "rows.csv"
}

// holdsEachRowOnce requires the ready messages of queue q to be those of numberedRows, in order.
func (s *site) holdsEachRowOnce(count int) {
	s.Helper()
	equal(s, s.stats("q").Ready, count)
	row := 0
	for line := range strings.Lines(s.run("duectl", "ls", "--queue", "q", "--state", "ready", "--json", "--limit", strconv.Itoa(count))) {
		row++
		equal(s, decode[struct{ Body string }](s, line).Body, strconv.Itoa(row))
	}
	equal(s, row, count)
}

// importUntilFull starts an import of 3,500 rows, and returns when it waits with 1,200 sent.
func (s *site) importUntilFull(args ...string) (importer *daemon, file string) {
	s.Helper()
	file = s.numberedRows(3500)
	s.run("duectl", "set", "--queue", "q", "--capacity", "1200")
	importer = s.start("producer", append([]string{"import", "--queue", "q", file}, args...)...)
	importer.await(&importer.stderr, "waiting for room")
	return importer, file
}

func TestAnImportWaitsForRoom(t *testing.T) {
	s := newSite(t)
	importer, _ := s.importUntilFull()
	s.run("duectl", "set", "--queue", "q", "--capacity", "0")
	s.ok(importer.Wait())
	s.contains(importer.stdout.String(), "sent 3500 rows to queue q")
	s.holdsEachRowOnce(3500)
}

func TestAnInterruptedImportResumesWhereItStopped(t *testing.T) {
	s := newSite(t)
	importer, file := s.importUntilFull()
	s.ok(importer.Signal(syscall.SIGINT))
	equal(s, fmt.Sprint(importer.Wait()), "exit status 1")
	s.contains(importer.stderr.String(), "stopped after 1200 of 3500 rows, at row 1201 on line 1202")

	s.run("duectl", "set", "--queue", "q", "--capacity", "0")
	s.run("producer", "import", "--queue", "q", file, "--rows", importer.await(&importer.stderr, `--rows (\S+)`))
	s.holdsEachRowOnce(3500)
}

func TestAnImportThatLosesRedisNamesTheRowsInDoubt(t *testing.T) {
	s := newSite(t)
	address := redistopo.ReserveAddress(s)
	stop := s.forward(address)
	importer, file := s.importUntilFull("--redis", "redis://"+address, "--json")
	stop()
	equal(s, fmt.Sprint(importer.Wait()), "exit status 1")
	equal(s, importer.stdout.String(),
		`{"queue":"q","created":1200,"duplicate":0,"replaced":0,"skipped":0,"unsent_rows":"2001-","unknown_rows":"1201-2000"}`+"\n")
	s.contains(importer.stderr.String(), "Redis did not confirm rows 1201-2000")

	s.run("duectl", "set", "--queue", "q", "--capacity", "0")
	s.run("producer", "import", "--queue", "q", file, "--rows", importer.await(&importer.stderr, `--rows (\S+)`))
	s.holdsEachRowOnce(3500)
}

func TestAnImportInterruptedOnAPipeSendsNothingAndLeavesNoFile(t *testing.T) {
	s := newSite(t)
	cmd := s.command("producer", "import", "--queue", "q", "-")
	cmd.Env = append(cmd.Env, "TMPDIR="+s.dir)
	pipe, err := cmd.StdinPipe()
	s.ok(err)
	importer := s.startCommand(cmd)
	// More than a pipe holds, so the write returns only once the import is reading.
	_, err = pipe.Write([]byte("body\n" + strings.Repeat("x\n", 1<<20)))
	s.ok(err)
	s.ok(importer.Signal(syscall.SIGINT))
	equal(s, fmt.Sprint(importer.Wait()), "exit status 1")
	s.contains(importer.stderr.String(), "interrupted: nothing was sent")
	equal(s, s.run("duectl", "stats", "--json"), "[]\n")
	left, err := os.ReadDir(s.dir)
	s.ok(err)
	equal(s, len(left), 0)
}
