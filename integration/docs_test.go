package integration

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/duestream/duestream/common/service/server/listen"
)

// A block is a fenced block of a page.
type block struct{ language, text string }

func (s *site) blocks(page string) []block {
	s.Helper()
	text, err := os.ReadFile("../docs/" + page)
	s.ok(err)
	var blocks []block
	for _, match := range regexp.MustCompile("(?s)```(\\w+)\n(.*?)```").FindAllStringSubmatch(string(text), -1) {
		blocks = append(blocks, block{match[1], match[2]})
	}
	return blocks
}

// shown turns output as the docs show it into a pattern.
func shown(text string) string {
	return "(?m)^" + strings.ReplaceAll(regexp.QuoteMeta(strings.TrimSpace(text)), "…", ".*") + "$"
}

func TestTheRecipesWorkAsWritten(t *testing.T) {
	s := newSite(t)
	s.env = append(s.env, "PATH="+binaries+":"+os.Getenv("PATH"))
	s.start("reaper", "run")
	_, url := s.serve()
	here := strings.NewReplacer("http://"+listen.IntakeAddress, url,
		"redis-cli", `"$(command -v redis-cli || command -v valkey-cli)" -u "$DUESTREAM_REDIS"`)

	blocks := s.blocks("recipes.md")
	consumer := s.start("/bin/sh", "-c", "exec "+blocks[0].text)
	equal(s, len(blocks) > 10, true)
	for _, b := range blocks[1:] {
		if b.language == "json" {
			consumer.await(&consumer.stdout, shown(b.text))
			continue
		}
		for _, step := range strings.Split("\n"+b.text, "\n$ ")[1:] {
			command, want, _ := strings.Cut(step, "\n")
			if daemon, ok := strings.CutSuffix(command, "&"); ok {
				s.start("/bin/sh", "-c", "exec "+daemon)
				continue
			}
			// A reader takes longer to type the next line than a follow-up takes to arrive.
			var got []byte
			s.waitFor("a message for "+command, func() bool {
				cmd := s.command("/bin/sh", "-c", here.Replace(command))
				got, _ = cmd.CombinedOutput()
				return cmd.ProcessState.ExitCode() != 3
			})
			if !regexp.MustCompile(shown(want)).Match(got) {
				t.Fatalf("%s printed\n%s\nand the page shows\n%s", command, got, want)
			}
		}
	}
	equal(s, strings.Contains(consumer.stdout.String(), "order-42"), false)
}

func TestTheConfigPagesExampleWorks(t *testing.T) {
	s := newSite(t)
	s.write("duestream.yml", s.blocks("config.md")[0].text)
	s.run("duectl", "apply", "--config", "duestream.yml", "--dry-run") // DUESTREAM_REDIS wins, so REDIS_URL is not needed.
	s.env = append(s.env, "DUESTREAM_REDIS=", "REDIS_URL=redis://"+s.addr)
	s.contains(s.run("duectl", "apply", "--config", "duestream.yml"), `create schedule "report" of queue reports`)
	consumer := s.start("consumer", "run", "--config", "duestream.yml")
	consumer.await(&consumer.stderr, "consuming queues=reports,pings,orders")
}
