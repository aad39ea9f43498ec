// Package config reads the one file that serves all the binaries, and applies it to Redis.
package config

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/duestream/duestream/common/mq"
	"github.com/duestream/duestream/common/service/input/settings"
	"github.com/duestream/duestream/common/service/input/units"
)

// File is a config file.
type File struct {
	Redis        string                    `yaml:"redis"`
	RedisCA      string                    `yaml:"redis_ca"`
	RedisCert    string                    `yaml:"redis_cert"`
	RedisKey     string                    `yaml:"redis_key"`
	Namespace    string                    `yaml:"namespace"`
	WaitReplicas Count                     `yaml:"wait_replicas"`
	Queues       map[string]settings.Edits `yaml:"queues"`
	Schedules    map[string]Schedule       `yaml:"schedules"`
	Handlers     map[string]Handler        `yaml:"handlers"`
	Mail         *Mail                     `yaml:"mail"`

	name  string
	lines map[string]int   // by the dotted path of a key
	unset map[string]error // likewise, for values that need a variable which is not set
}

// Schedule is a schedule, whose name is its key in the file.
type Schedule struct {
	Queue       string            `yaml:"queue"`
	Every       time.Duration     `yaml:"every"`
	Cron        string            `yaml:"cron"`
	TimeZone    string            `yaml:"time_zone"`
	Kind        string            `yaml:"kind"`
	Body        string            `yaml:"body"`
	Headers     map[string]string `yaml:"headers"`
	TTL         time.Duration     `yaml:"ttl"`
	MaxAttempts int               `yaml:"max_attempts"`
	BackoffMin  time.Duration     `yaml:"backoff_min"`
	BackoffMax  time.Duration     `yaml:"backoff_max"`
}

// Handler is what consumer run's flags say. Its key in the file is its queue, unless it lists some.
type Handler struct {
	// Queues are names, each with an optional =weight.
	Queues      []string `yaml:"queues"`
	Strict      bool     `yaml:"strict"`
	Exec        string   `yaml:"exec"`
	URL         string   `yaml:"url"`
	Secret      string   `yaml:"secret"`
	Print       bool     `yaml:"print"`
	Concurrency int      `yaml:"concurrency"`
	Timeout     Limit    `yaml:"timeout"`
	Grace       Limit    `yaml:"grace"`
}

// Count is a number that may be 0. A plain int in the file may not, since there 0 stands for the default.
type Count int

// Limit is a duration for which 0 is none. To the library 0 is the default, and negative is none.
type Limit time.Duration

// ParseLimit reads a duration.
func ParseLimit(text string) (Limit, error) {
	d, err := units.ParseDuration(text)
	return cmp.Or(Limit(d), -1), err
}

const maxFileSize = 64 << 20

// Load reads a file strictly. Every error names the file and, where it can, the line.
func Load(name string) (*File, error) {
	text, err := readText(name)
	if err != nil {
		return nil, err
	}
	file := &File{name: name, lines: map[string]int{}, unset: map[string]error{}}
	root, err := file.parse(text)
	if err != nil {
		return nil, err
	}
	if err := file.decode(root, "", reflect.ValueOf(file).Elem()); err != nil {
		return nil, err
	}
	anchor(file.Dir(), &file.RedisCA, &file.RedisCert, &file.RedisKey)
	if file.Mail != nil {
		file.Mail.complete(file.Dir())
	}
	return file, nil
}

// anchor makes relative paths start from a folder.
func anchor(dir string, paths ...*string) {
	for _, path := range paths {
		if *path != "" && !filepath.IsAbs(*path) {
			*path = filepath.Join(dir, *path)
		}
	}
}

// readText takes UTF-16 and a byte order mark too, as Windows saves them.
func readText(name string) ([]byte, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	limited := &io.LimitedReader{R: file, N: maxFileSize + 1}
	text, err := io.ReadAll(transform.NewReader(limited, unicode.BOMOverride(transform.Nop)))
	if err != nil {
		return nil, err
	}
	if limited.N == 0 {
		return nil, fmt.Errorf("%s is past the limit of 64MiB", name)
	}
	text = bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	for i, line := range bytes.Split(text, []byte("\n")) {
		if !utf8.Valid(line) || bytes.ContainsRune(line, 0) {
			return nil, fmt.Errorf("%s:%d: this is not UTF-8 text: save the file as UTF-8", name, i+1)
		}
	}
	return text, nil
}

// Name is the file's path, as it was given.
func (f *File) Name() string { return f.name }

// Dir is the folder that the file's relative paths and commands start from.
func (f *File) Dir() string { return filepath.Dir(f.name) }

// Require fails if a value under one of the dotted paths needs a variable that is not set. Each
// binary asks only for what it uses, so that it need not be given the others' secrets.
func (f *File) Require(paths ...string) error {
	for _, at := range slices.Sorted(maps.Keys(f.unset)) {
		if slices.ContainsFunc(paths, func(path string) bool { return at == path || strings.HasPrefix(at, path+".") }) {
			return f.unset[at]
		}
	}
	return nil
}

// At says where in the file an error is, by the dotted path of a key. It is [mq.ErrInvalid].
func (f *File) At(path string, err error) error {
	if err == nil {
		return nil
	}
	return f.atLine(max(f.lines[path], 1), path, err)
}

func (f *File) atLine(line int, path string, err error) error {
	return located{fmt.Errorf("%s:%d: %s: %w", f.name, line, cmp.Or(path, "the top level"), err)}
}

type located struct{ error }

func (l located) Unwrap() []error { return []error{l.error, mq.ErrInvalid} }
