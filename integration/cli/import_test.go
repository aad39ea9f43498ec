package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/duestream/duestream/integration/harness/redistopo"
	"github.com/duestream/duestream/integration/harness/site"
)

// numberedRows writes a file whose bodies count from 1, and returns its name.
func numberedRows(s *site.Site, count int) string {
	s.Helper()
	file := []byte("body\n")
	for row := range count {
		file = fmt.Appendf(file, "%d\n", row+1)
	}
	s.OK(os.WriteFile(filepath.Join(s.Dir, "rows.csv"), file, 0o600))
	return "rows.csv"
}

// holdsEachRowOnce requires the ready messages of queue q to be those of numberedRows, in order.
func holdsEachRowOnce(s *site.Site, count int) {
	s.Helper()
	site.Equal(s, s.Stats("q").Ready, count)
	row := 0
	for line := range strings.Lines(s.Run("duectl", "ls", "--queue", "q", "--state", "ready", "--json", "--limit", strconv.Itoa(count))) {
		row++
		site.Equal(s, site.Decode[struct{ Body string }](s, line).Body, strconv.Itoa(row))
	}
	site.Equal(s, row, count)
}

// importUntilFull starts an import of 3,500 rows, and returns when it waits with 1,200 sent.
func importUntilFull(s *site.Site, args ...string) (importer *site.Daemon, file string) {
	s.Helper()
	file = numberedRows(s, 3500)
	s.Run("duectl", "set", "--queue", "q", "--capacity", "1200")
	importer = s.Start("producer", append([]string{"import", "--queue", "q", file}, args...)...)
	importer.Await(&importer.Stderr, "waiting for room")
	return importer, file
}

func TestAnImportWaitsForRoom(t *testing.T) {
	s := site.New(t)
	importer, _ := importUntilFull(s)
	s.Run("duectl", "set", "--queue", "q", "--capacity", "0")
	s.OK(importer.Wait())
	s.Contains(importer.Stdout.String(), "sent 3500 rows to queue q")
	holdsEachRowOnce(s, 3500)
}

func TestAnInterruptedImportResumesWhereItStopped(t *testing.T) {
	s := site.New(t)
	importer, file := importUntilFull(s)
	s.OK(importer.Signal(syscall.SIGINT))
	site.Equal(s, fmt.Sprint(importer.Wait()), "exit status 1")
	s.Contains(importer.Stderr.String(), "stopped after 1200 of 3500 rows, at row 1201 on line 1202")

	s.Run("duectl", "set", "--queue", "q", "--capacity", "0")
	s.Run("producer", "import", "--queue", "q", file, "--rows", importer.Await(&importer.Stderr, `--rows (\S+)`))
	holdsEachRowOnce(s, 3500)
}

func TestAnImportThatLosesRedisNamesTheRowsInDoubt(t *testing.T) {
	s := site.New(t)
	address := redistopo.ReserveAddress(s)
	stop := s.Forward(address)
	importer, file := importUntilFull(s, "--redis", "redis://"+address, "--json")
	stop()
	site.Equal(s, fmt.Sprint(importer.Wait()), "exit status 1")
	site.Equal(s, importer.Stdout.String(),
		`{"queue":"q","created":1200,"duplicate":0,"replaced":0,"skipped":0,"unsent_rows":"2001-","unknown_rows":"1201-2000"}`+"\n")
	s.Contains(importer.Stderr.String(), "Redis did not confirm rows 1201-2000")

	s.Run("duectl", "set", "--queue", "q", "--capacity", "0")
	s.Run("producer", "import", "--queue", "q", file, "--rows", importer.Await(&importer.Stderr, `--rows (\S+)`))
	holdsEachRowOnce(s, 3500)
}

func TestAnImportInterruptedOnAPipeSendsNothingAndLeavesNoFile(t *testing.T) {
	s := site.New(t)
	cmd := s.Command("producer", "import", "--queue", "q", "-")
	cmd.Env = append(cmd.Env, "TMPDIR="+s.Dir)
	pipe, err := cmd.StdinPipe()
	s.OK(err)
	importer := s.StartCommand(cmd)
	// More than a pipe holds, so the write returns only once the import is reading.
	_, err = pipe.Write([]byte("body\n" + strings.Repeat("x\n", 1<<20)))
	s.OK(err)
	s.OK(importer.Signal(syscall.SIGINT))
	site.Equal(s, fmt.Sprint(importer.Wait()), "exit status 1")
	s.Contains(importer.Stderr.String(), "interrupted: nothing was sent")
	site.Equal(s, s.Run("duectl", "stats", "--json"), "[]\n")
	left, err := os.ReadDir(s.Dir)
	s.OK(err)
	site.Equal(s, len(left), 0)
}
