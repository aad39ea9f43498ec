package service

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/duestream/duestream/"

// linked lists the module's packages that those of a pattern link, themselves among them.
func linked(t *testing.T, pattern string) []string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", module+pattern).CombinedOutput()
	if err != nil {
		t.Fatalf("go list: %v\n%s", err, out)
	}
	var packages []string
	for path := range strings.FieldsSeq(string(out)) {
		if name, ours := strings.CutPrefix(path, module); ours {
			packages = append(packages, name)
			// The test cache does not see what go list reads, and would keep a pass after an import changed.
			if _, err := os.ReadDir(filepath.Join("..", "..", name)); err != nil {
				t.Fatal(err)
			}
		}
	}
	if len(packages) == 0 {
		t.Fatalf("%s matches no package", pattern)
	}
	return packages
}

func wantNoneUnder(t *testing.T, pattern string, folders ...string) {
	t.Helper()
	for _, name := range linked(t, pattern) {
		if slices.ContainsFunc(folders, func(folder string) bool { return strings.HasPrefix(name+"/", folder+"/") }) {
			t.Errorf("%s links %s", pattern, name)
		}
	}
}

func TestTheReaperLinksNoMailRosterOrTableCode(t *testing.T) {
	for _, folder := range []string{"common/service/mail", "common/service/input/tabular"} {
		linked(t, folder+"/...") // If it moves, the test must fail rather than look for it in vain.
		wantNoneUnder(t, "reaper", folder)
	}
}

func TestImportsRunOneWayBetweenTheSubjects(t *testing.T) {
	subjects := []string{"common/service/mail", "common/service/server", "common/service/cli", "common/service/input"}
	for i, subject := range subjects {
		wantNoneUnder(t, subject+"/...", subjects[:i]...)
	}
	wantNoneUnder(t, "common/process/...", "common/service", "common/mq", "common/internal")
}
