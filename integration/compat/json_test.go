package compat

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/duestream/duestream/integration/harness/site"
)

// TestCommandsKeepTheShapeOfTheirJSON runs testdata/compat/json.txtar, in which "pin NAME" notes the
// fields and types of the last output, and "baseline" holds them all against json.txt.
func TestCommandsKeepTheShapeOfTheirJSON(t *testing.T) {
	t.Parallel()
	var lines []string
	params := site.ScriptParams(t, baselines+"json.txtar")
	params.Cmds["pin"] = func(ts *testscript.TestScript, _ bool, name []string) {
		decoder := json.NewDecoder(strings.NewReader(ts.ReadFile("stdout")))
		for more := true; more; more = decoder.More() {
			var value any
			ts.Check(decoder.Decode(&value))
			lines = append(lines, shapeOf(strings.Join(name, " ")+" $", value)...)
		}
	}
	params.Cmds["baseline"] = func(*testscript.TestScript, bool, []string) {
		keepsBaseline((&site.Site{T: t}), "json.txt", slices.Compact(slices.Sorted(slices.Values(lines))))
	}
	testscript.Run(t, params)
}

func shapeOf(path string, value any) (lines []string) {
	switch value := value.(type) {
	case map[string]any:
		for name, field := range value {
			lines = append(lines, shapeOf(path+"."+name, field)...)
		}
		return append(lines, path+" object")
	case []any:
		for _, element := range value {
			lines = append(lines, shapeOf(path+"[]", element)...)
		}
		return append(lines, path+" list")
	}
	return []string{path + " " + strings.NewReplacer("float64", "number", "<nil>", "null").Replace(fmt.Sprintf("%T", value))}
}
