package importer

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/duestream/duestream/common/service/render"
)

// Source is a file that can be read twice. What is added to its end after it is opened is not read.
type Source struct {
	name        string
	file        *os.File
	start, size int64
}

// Open opens a file, or standard input for "-". It copies a pipe to a temporary file.
func Open(ctx context.Context, path string) (*Source, error) {
	type result struct {
		source *Source
		err    error
	}
	// Neither opening nor reading a pipe can be interrupted, so Ctrl-C leaves them behind.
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
		if s.file, err = os.Open(path); err != nil {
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
	pipe := s.file
	defer pipe.Close()
	if s.file, s.size, err = spool(pipe); err != nil {
		return nil, fmt.Errorf("copying %s to a temporary file, whose folder TMPDIR sets: %w", s.name, err)
	}
	return s, nil
}

// spool removes the file's name at once, so that no way of ending can leave the file behind.
func spool(pipe io.Reader) (file *os.File, size int64, err error) {
	if file, err = os.CreateTemp("", "duestream-import-"); err != nil {
		return nil, 0, err
	}
	if err = os.Remove(file.Name()); err == nil {
		size, err = io.Copy(file, pipe)
	}
	if err != nil {
		file.Close()
		return nil, 0, err
	}
	return file, size, nil
}

// Close frees the file.
func (s *Source) Close() error { return s.file.Close() }

func (s *Source) reader() io.Reader { return io.NewSectionReader(s.file, s.start, s.size) }

func (s *Source) explain(err error) error { return fmt.Errorf("%s: %w", s.name, withFlag(err)) }
