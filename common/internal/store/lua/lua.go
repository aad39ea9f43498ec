// Package lua puts the scripts together.
//
// Each file in scripts/ is one call to Redis, and lib/ has what they share. A line such as
//
//	--- include shard, clock
//
// stands for those files of lib/, each of which is put in only once. Redis defines a script's
// functions anew at every call, so a script pays for just the files that it names.
package lua

import (
	"embed"
	"regexp"
	"strings"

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

var (
	comment = regexp.MustCompile(`(?m)(^|\s)--.*$`)
	keyName = regexp.MustCompile(`\b[A-Z_]+\b`)
)

// Load assembles a file of scripts/. It panics if that or one of its includes does not exist.
func Load(name string) *Script {
	var code strings.Builder
	expand(&code, "scripts/"+name, map[string]bool{})
	used := map[string]bool{}
	for _, word := range keyName.FindAllString(comment.ReplaceAllString(code.String(), ""), -1) {
		used[word] = true
	}

	script := &Script{Source: code.String()}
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

func expand(code *strings.Builder, path string, included map[string]bool) {
	text, err := files.ReadFile(path + ".lua")
	if err != nil {
		panic(err)
	}
	for line := range strings.Lines(string(text)) {
		names, isInclude := strings.CutPrefix(strings.TrimSpace(line), "--- include ")
		if !isInclude {
			code.WriteString(line)
			continue
		}
		for name := range strings.SplitSeq(names, ", ") {
			if !included[name] {
				included[name] = true
				expand(code, "lib/"+name, included)
			}
		}
	}
}
