package importer

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/duestream/duestream/common/service/render"
)

// progress writes notes, and below them a bar if they go to a terminal.
type progress struct {
	out io.Writer
	bar *progressbar.ProgressBar
}

func newProgress(out io.Writer, doing string, total int64, inBytes bool) *progress {
	file, ok := out.(*os.File)
	if !ok || total == 0 || !term.IsTerminal(int(file.Fd())) || os.Getenv("TERM") == "dumb" {
		return &progress{out: out}
	}
	return &progress{out, progressbar.NewOptions64(total,
		progressbar.OptionSetWriter(out), progressbar.OptionSetDescription(doing), progressbar.OptionSetWidth(20),
		progressbar.OptionShowBytes(inBytes), progressbar.OptionShowCount(),
		progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish(),
	)}
}

// add, like the rest, drops the bar's errors: a bar that cannot be drawn must not stop an import.
func (p *progress) add(done int) {
	if p.bar != nil {
		_ = p.bar.Add(done)
	}
}

// Write counts bytes as done.
func (p *progress) Write(read []byte) (int, error) {
	p.add(len(read))
	return len(read), nil
}

func (p *progress) note(text string) {
	p.clear()
	fmt.Fprintln(p.out, render.Text(text))
}

func (p *progress) clear() {
	if p.bar != nil {
		_ = p.bar.Clear()
	}
}
