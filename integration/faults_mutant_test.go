package integration

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/duestream/duestream/integration/faults"
)

// A faultEdit replaces the one occurrence of some text in a Lua file.
type faultEdit struct{ file, old, new string }

// faultMutant returns a folder like binaries, in which one program is built from edited scripts.
func faultMutant(t *testing.T, program string, edits ...faultEdit) string {
	t.Helper()
	s := &site{T: t, dir: t.TempDir()}
	replace := map[string]string{}
	for _, edit := range edits {
		original, err := filepath.Abs(filepath.Join("../common/internal/store/lua", edit.file))
		s.ok(err)
		text, err := os.ReadFile(original)
		s.ok(err)
		if count := strings.Count(string(text), edit.old); count != 1 {
			t.Fatalf("%s has %q %d times: make the mutant fit the script again", edit.file, edit.old, count)
		}
		replace[original] = filepath.Join(s.dir, filepath.Base(original))
		s.ok(os.WriteFile(replace[original], []byte(strings.Replace(string(text), edit.old, edit.new, 1)), 0o600))
	}
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": replace})
	s.ok(err)
	s.write("overlay.json", string(overlay))

	args := goLikeTests("build", "../"+program, "-overlay", filepath.Join(s.dir, "overlay.json"), "-o", s.dir)
	if output, err := exec.CommandContext(t.Context(), "go", args...).CombinedOutput(); err != nil {
		t.Fatalf("go build: %v\n%s", err, output)
	}
	for _, other := range []string{"producer", "consumer", "reaper", "duectl"} {
		if other != program {
			s.ok(os.Symlink(filepath.Join(binaries, other), filepath.Join(s.dir, other)))
		}
	}
	return s.dir
}

func TestTheFaultHarnessCatchesAMissingGuard(t *testing.T) {
	t.Parallel()
	for name, mutant := range map[string]struct {
		program string
		edits   []faultEdit
		fault   faults.Fault
		want    []faults.Breach
	}{
		"owner check": {
			program: "consumer",
			edits: []faultEdit{
				{"prelude/2_holding.lua", "  return held\n", "  return setmetatable(held, {__index = function() return 0 end})\n"},
				{"ack.lua", "if unrivalled() then", "if true then"},
			},
			fault: faults.StopConsumer,
			want:  []faults.Breach{faults.StaleResult, faults.Twice, faults.WrongTotals},
		},
		"replay guard": {
			program: "producer",
			edits: []faultEdit{
				{"prelude/1_shard.lua", "  if record then\n", "  if false then\n"},
				{"append.lua", "if record then\n", "if false then\n"},
			},
			fault: faults.LoseReplies,
			want:  []faults.Breach{faults.Twice, faults.WrongTotals},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			config := faultConfig(faults.Single)
			config.Binaries = faultMutant(t, mutant.program, mutant.edits...)
			rig := faults.New(t, config)
			rig.Inject(mutant.fault)
			_, violations := rig.Audit()
			for _, breach := range mutant.want {
				if i := slices.IndexFunc(violations, func(v faults.Violation) bool { return v.Breach == breach }); i >= 0 {
					t.Logf("as it should, the harness reports %v", violations[i])
				} else {
					t.Errorf("%q is not among the violations: %v", breach, violations)
				}
			}
		})
	}
}
