package importer

import (
	"context"
	"fmt"
	"io"
	"math"
	"os"

	"github.com/duestream/duestream/common/service/cli/render"
)

// Source is a file that can be read twice. What is added to its end after it is opened is not read.
type Source struct {
	name        string
	file        *os.File
	start, size int64
	// pipe is copied to file as it is first read, so that a row without end fills no disk.
	pipe *os.File
}

// Open opens a file, or standard input for "-". A pipe gets a temporary file.
func Open(ctx context.Context, path string) (*Source, error) {
	type result struct {
		source *Source
		err    error
	}
	// Opening a pipe cannot be interrupted, so Ctrl-C leaves that behind.
	opened := make(chan result, 1)
	go func() {
		source, err := open(path)
		opened <- result{source, err}
	}()
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case r := <-opened:
		return r.source, r.err
	}
}

func open(path string) (s *Source, err error) {
	s = &Source{name: "standard input", file: os.Stdin}
	if path != "-" {
		s.name = render.Text(path)
		s.file, err = os.Open(path)
		if err != nil {
			return nil, err
		}
	}
	switch info, err := s.file.Stat(); {
	case err == nil && info.Mode().IsRegular():
		// A script may have read some of standard input already.
		s.start, err = s.file.Seek(0, io.SeekCurrent)
		s.size = info.Size() - s.start
		return s, err
	case err == nil && info.IsDir():
		s.file.Close()
		return nil, fmt.Errorf("%s is a folder: name a file", s.name)
	}
	s.pipe = s.file
	// Its name goes at once, so that no way of ending can leave the file behind.
	s.file, err = os.CreateTemp("", "duestream-import-")
	if err == nil {
		err = os.Remove(s.file.Name())
	}
	if err != nil {
		return nil, fmt.Errorf("copying %s to a temporary file, whose folder TMPDIR sets: %w", s.name, err)
	}
	return s, nil
}

// Close frees the file.
func (s *Source) Close() error { return s.file.Close() }

func (s *Source) reader(ctx context.Context) io.Reader {
	pipe := s.pipe
	if pipe == nil {
		return io.NewSectionReader(s.file, s.start, s.size)
	}
	s.pipe, s.size = nil, math.MaxInt64
	// Reading a pipe cannot be interrupted either.
	reader, writer := io.Pipe()
	context.AfterFunc(ctx, func() { writer.CloseWithError(ctx.Err()) })
	go func() {
		defer pipe.Close()
		_, err := io.Copy(io.MultiWriter(s.file, writer), pipe)
		writer.CloseWithError(err)
	}()
	return reader
}

func (s *Source) explain(err error) error { return fmt.Errorf("%s: %w", s.name, withFlag(err)) }
