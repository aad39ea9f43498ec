package cli

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/duestream/duestream/common/service/server/listen"
	"github.com/duestream/duestream/integration/harness/site"
)

// shown turns output as the docs show it into a pattern.
func shown(text string) string {
	return "(?m)^" + strings.ReplaceAll(regexp.QuoteMeta(strings.TrimSpace(text)), "…", ".*") + "$"
}

func TestTheRecipesWorkAsWritten(t *testing.T) {
	s := site.New(t)
	s.Env = append(s.Env, "PATH="+site.Programs(t)+":"+os.Getenv("PATH"))
	s.Start("reaper", "run")
	_, url := s.Serve()
	here := strings.NewReplacer("http://"+listen.IntakeAddress, url,
		"redis-cli", `"$(command -v redis-cli || command -v valkey-cli)" -u "$DUESTREAM_REDIS"`)

	blocks := s.Blocks("recipes.md")
	consumer := s.Start("/bin/sh", "-c", "exec "+blocks[0].Text)
	site.Equal(s, len(blocks) > 10, true)
	for _, b := range blocks[1:] {
		if b.Language == "json" {
			consumer.Await(&consumer.Stdout, shown(b.Text))
			continue
		}
		for _, step := range strings.Split("\n"+b.Text, "\n$ ")[1:] {
			command, want, _ := strings.Cut(step, "\n")
			if daemon, ok := strings.CutSuffix(command, "&"); ok {
				s.Start("/bin/sh", "-c", "exec "+daemon)
				continue
			}
			// A reader takes longer to type the next line than a follow-up takes to arrive.
			var got []byte
			s.WaitFor("a message for "+command, func() bool {
				cmd := s.Command("/bin/sh", "-c", here.Replace(command))
				got, _ = cmd.CombinedOutput()
				return cmd.ProcessState.ExitCode() != 3
			})
			if !regexp.MustCompile(shown(want)).Match(got) {
				t.Fatalf("%s printed\n%s\nand the page shows\n%s", command, got, want)
			}
		}
	}
	site.Equal(s, strings.Contains(consumer.Stdout.String(), "order-42"), false)
}

func TestTheConfigPagesExampleWorks(t *testing.T) {
	s := site.New(t)
	s.WriteFile("duestream.yml", s.Blocks("config.md")[0].Text)
	s.Run("duectl", "apply", "--config", "duestream.yml", "--dry-run") // DUESTREAM_REDIS wins, so REDIS_URL is not needed.
	s.Env = append(s.Env, "DUESTREAM_REDIS=", "REDIS_URL=redis://"+s.Addr)
	s.Contains(s.Run("duectl", "apply", "--config", "duestream.yml"), `create schedule "report" of queue reports`)
	consumer := s.Start("consumer", "run", "--config", "duestream.yml")
	consumer.Await(&consumer.Stderr, "consuming queues=reports,pings,orders")
}
