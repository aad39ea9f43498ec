package cliapp

import (
	"cmp"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/duestream/duestream/common/service/cli/render"
)

// The variables that stand in for LogFlags. Commands without the flags heed them too.
const (
	logFormatVariable = "DUESTREAM_LOG_FORMAT"
	logLevelVariable  = "DUESTREAM_LOG_LEVEL"
)

// LogFlags are for the commands that run long enough to have a log. [Env.Log] follows them.
func LogFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "log-format", Usage: "write the log in `FORMAT`, text or json (default: $" + logFormatVariable + " or text)"},
		&cli.StringFlag{Name: "log-level", Usage: "log from `LEVEL` up: debug, info, warn or error (default: $" + logLevelVariable + " or info)"},
	}
}

func (e *Env) logSetting(flag, variable, fallback string) string {
	var given string
	if e.parsed != nil {
		given = e.parsed.String(flag)
	}
	return strings.ToLower(cmp.Or(given, os.Getenv(variable), fallback))
}

func (e *Env) logFormat() string { return e.logSetting("log-format", logFormatVariable, "text") }

var logLevels = map[string]slog.Level{"debug": slog.LevelDebug, "info": slog.LevelInfo, "warn": slog.LevelWarn, "error": slog.LevelError}

func (e *Env) openLog() error {
	name := e.logSetting("log-level", logLevelVariable, "info")
	level, known := logLevels[name]
	if !known {
		return Usagef("the log level is %q, and must be debug, info, warn or error", name)
	}
	switch format := e.logFormat(); format {
	case "text":
		e.Log = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: level}))
	case "json":
		e.Log = newJSONLog(os.Stderr, level)
	default:
		return Usagef("the log format is %q, and must be text or json", format)
	}
	return nil
}

// newJSONLog shows a value as the text log does. Left alone, it would write a duration as
// nanoseconds, and a struct by its fields, past a String method that hides a password.
func newJSONLog(out io.Writer, level slog.Level) *slog.Logger {
	asText := func(_ []string, attr slog.Attr) slog.Attr {
		if kind := attr.Value.Kind(); kind == slog.KindAny || kind == slog.KindDuration {
			return slog.String(attr.Key, attr.Value.String())
		}
		return attr
	}
	return slog.New(slog.NewJSONHandler(out, &slog.HandlerOptions{Level: level, ReplaceAttr: asText}))
}

// report writes the error that ends a binary, as a line of the log if that is JSON.
func (e *Env) report(binary string, err error) {
	if e.logFormat() == "json" {
		newJSONLog(os.Stderr, slog.LevelError).Error(binary+" failed", "error", err)
		return
	}
	fmt.Fprintf(os.Stderr, "%s: %s\n", binary, render.Lines(err.Error()))
}
