package lua

import (
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func namesIn(t *testing.T, folder string) (names []string) {
	t.Helper()
	paths, err := fs.Glob(files, folder+"/*.lua")
	if err != nil || len(paths) == 0 {
		t.Fatalf("found %v in %s: %v", paths, folder, err)
	}
	for _, file := range paths {
		names = append(names, strings.TrimSuffix(path.Base(file), ".lua"))
	}
	return names
}

var topLevelNames = regexp.MustCompile(`(?m)^local (?:function )?([\w, ]+)`)

// luacheck sees one file at a time. Only here does it show if one hides a name of another's.
func TestNoScriptDefinesANameTwice(t *testing.T) {
	for _, script := range namesIn(t, "scripts") {
		seen := map[string]bool{}
		for _, match := range topLevelNames.FindAllStringSubmatch(load(script).Source, -1) {
			for name := range strings.FieldsSeq(strings.ReplaceAll(match[1], ",", " ")) {
				if seen[name] {
					t.Errorf("%s defines %s twice", script, name)
				}
				seen[name] = true
			}
		}
	}
}

func TestEveryLibraryFileIsIncluded(t *testing.T) {
	used := map[string]bool{}
	for _, script := range namesIn(t, "scripts") {
		expand(new(strings.Builder), "scripts/"+script, "", used)
	}
	for _, name := range namesIn(t, "lib") {
		if !used[name] {
			t.Errorf("no script includes %s", name)
		}
	}
}

func TestOnlyFunctionsThatNothingCallsAreLeftOut(t *testing.T) {
	const (
		inner  = "local function inner()\n  return 1\nend\n"
		outer  = "local function outer()\n  if x then\n\n  end\n  return inner()\nend\n"
		unused = "local function unused()\n  return outer() -- as is META\nend\n"
	)
	for rest, want := range map[string]string{"return outer()\n": inner + outer, "return 0 -- not outer()\n": "", "if x then\n  inner()\nend\n": inner} {
		if got, names := withoutUnusedFunctions(inner + outer + unused + rest); got != want+rest || names["META"] {
			t.Errorf("before %q there is %q, want %q", rest, got, want)
		}
	}
}

// Settings make and delete a shard, so they must have every key. The others pay only for their own.
func TestAScriptIsGivenTheKeysThatItUses(t *testing.T) {
	for script, want := range map[string][]string{"settings": ShardKeys, "append": {"meta", "stream", "timers", "sweep"}, "touch": {"meta"}, "register": nil} {
		var got []string
		for _, position := range load(script).Keys {
			got = append(got, ShardKeys[position])
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s is given %v, want %v", script, got, want)
		}
	}
}
