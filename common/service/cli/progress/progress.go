// Package progress shows how far a long job has got.
package progress

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/duestream/duestream/common/service/cli/render"
)

// Unknown is the total of a job whose size is not known.
const Unknown = -1

// Bar writes notes, and below them a bar if they go to a terminal.
type Bar struct {
	out io.Writer
	bar *progressbar.ProgressBar
}

// CanRedraw reports whether out is a terminal on which the cursor can be moved.
func CanRedraw(out io.Writer) bool {
	file, ok := out.(*os.File)
	return ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
}

// New starts a bar that counts items, or else bytes.
func New(out io.Writer, doing string, total int64, inBytes bool) *Bar {
	if total == 0 || !CanRedraw(out) {
		return &Bar{out: out}
	}
	return &Bar{out, progressbar.NewOptions64(total,
		progressbar.OptionSetWriter(out), progressbar.OptionSetDescription(doing), progressbar.OptionSetWidth(20),
		progressbar.OptionShowBytes(inBytes), progressbar.OptionShowCount(), progressbar.OptionSetSpinnerChangeInterval(0),
		progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish(),
	)}
}

// Add counts more as done. Like the rest, it drops the bar's errors, which must not stop the job.
func (p *Bar) Add(done int) {
	if p.bar != nil {
		_ = p.bar.Add(done)
	}
}

// Write counts bytes as done.
func (p *Bar) Write(read []byte) (int, error) {
	p.Add(len(read))
	return len(read), nil
}

// Note writes a line.
func (p *Bar) Note(text string) {
	p.Clear()
	fmt.Fprintln(p.out, render.Text(text))
}

// Clear removes the bar until more is done.
func (p *Bar) Clear() {
	if p.bar != nil {
		_ = p.bar.Clear()
	}
}
