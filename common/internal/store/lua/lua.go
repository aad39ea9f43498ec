// Package lua puts the scripts together.
//
// Each file in scripts/ is one call to Redis, and lib/ has what they share. A line such as
//
//	--- include shard, clock
//
// stands for those files of lib/, each of which is put in only once. Redis defines a script's
// functions anew at every call, so those that the script never calls are left out.
package lua

import (
	"embed"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/redis/go-redis/v9"
)

//go:embed lib scripts
var files embed.FS

// ShardKeys end the names of a shard's keys. Lua has each by its name in capitals.
var ShardKeys = []string{
	"meta", "stream", "timers", "sweep", "messages", "expiry",
	"index", "checkpoints", "dead", "outbox", "schedules", "ticks",
}

// A Script is ready for EVALSHA.
type Script struct {
	Source, Hash string
	// Keys are the positions in ShardKeys of those that it uses, and must be given in this order.
	Keys []int
}

// Lazy loads a script when it is first needed. Loading all would add 14 ms to every command.
func Lazy(name string) func() *Script {
	return sync.OnceValue(func() *Script { return load(name) })
}

// load assembles a file of scripts/. It panics if that or one of its includes does not exist.
func load(name string) *Script {
	var code strings.Builder
	expand(&code, "scripts/"+name, "", map[string]bool{})
	source, used := withoutUnusedFunctions(code.String())
	script := &Script{Source: source}
	var names []string
	for position, key := range ShardKeys {
		if name := strings.ToUpper(key); used[name] {
			names, script.Keys = append(names, name), append(script.Keys, position)
		}
	}
	if names != nil {
		script.Source = "local " + strings.Join(names, ", ") + " = unpack(KEYS)\n" + script.Source
	}
	script.Hash = redis.NewScript(script.Source).Hash()
	return script
}

// withoutUnusedFunctions returns the code that is left, and the names in it. A function at the top level
// runs from "local function" to "end", both unindented, and can be used only further down.
func withoutUnusedFunctions(code string) (string, map[string]bool) {
	lines, used := slices.Collect(strings.Lines(code)), map[string]bool{}
	for last := len(lines) - 1; last >= 0; {
		first := last
		for lines[last] == "end\n" && (first == last || isIndented(lines[first])) {
			first--
		}
		signature, isFunction := strings.CutPrefix(lines[first], "local function ")
		if name, _, _ := strings.Cut(signature, "("); isFunction && !used[name] {
			lines = slices.Delete(lines, first, last+1)
		} else {
			addNames(used, lines[first:last+1])
		}
		last = first - 1
	}
	return strings.Join(lines, ""), used
}

func isIndented(line string) bool { return line[0] == ' ' || line[0] == '\n' }

func addNames(names map[string]bool, lines []string) {
	for _, line := range lines {
		code, _, _ := strings.Cut(line, "--")
		for name := range strings.FieldsFuncSeq(code, func(r rune) bool { return !unicode.IsLetter(r) && r != '_' }) {
			names[name] = true
		}
	}
}

// expand indents what it includes as far as the line that names it.
func expand(code *strings.Builder, path, indent string, included map[string]bool) {
	text, err := files.ReadFile(path + ".lua")
	if err != nil {
		panic(err)
	}
	for line := range strings.Lines(string(text)) {
		names, isInclude := strings.CutPrefix(strings.TrimSpace(line), "--- include ")
		if !isInclude {
			code.WriteString(indent + line)
			continue
		}
		for name := range strings.SplitSeq(names, ", ") {
			if !included[name] {
				included[name] = true
				expand(code, "lib/"+name, indent+line[:strings.IndexByte(line, '-')], included)
			}
		}
	}
}
