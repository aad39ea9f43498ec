package site

import (
	"os"
	"regexp"
)

// A Block is a fenced block of a page.
type Block struct{ Language, Text string }

// Blocks returns the blocks of a page in docs, in order. It leaves out those that name no language.
func (s *Site) Blocks(page string) []Block {
	s.Helper()
	text, err := os.ReadFile(Path("docs/" + page))
	s.OK(err)
	var blocks []Block
	for _, match := range regexp.MustCompile("(?s)```(\\w+)\n(.*?)```").FindAllStringSubmatch(string(text), -1) {
		blocks = append(blocks, Block{match[1], match[2]})
	}
	return blocks
}
