package cli

import (
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/duestream/duestream/integration/harness/site"
)

// TestCommands runs the scripts in testdata/commands, each with a Redis of its own.
func TestCommands(t *testing.T) {
	t.Parallel()
	testscript.Run(t, site.ScriptParams(t, "testdata/commands/*.txtar"))
}

func TestEveryCommandHasHelpWithExamples(t *testing.T) {
	s := site.New(t)
	for program, commands := range s.CommandsByProgram() {
		for _, command := range commands {
			help := s.Run(program, command, "--help")
			for _, words := range []string{"Examples:", "  " + program + " " + command, "--redis URL", "--namespace", "--config", "--json"} {
				s.Contains(help, words)
			}
		}
	}
}
