package cli

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/duestream/duestream/integration/harness/site"
)

var (
	fencedBlock  = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	codeSpan     = regexp.MustCompile("`[^`]*`")
	linkTarget   = regexp.MustCompile(`\]\(([^)\s]+)`)
	headingLine  = regexp.MustCompile(`(?m)^#+ (.+)$`)
	notInAnchors = regexp.MustCompile(`[^\pL\pN _-]`)
)

// prose is a page without its fenced blocks, in which a comment looks like a heading.
func prose(t *testing.T, page string) string {
	t.Helper()
	text, err := os.ReadFile(page)
	if err != nil {
		t.Fatal(err)
	}
	return fencedBlock.ReplaceAllString(string(text), "")
}

// anchors names a page's headings as GitHub does, which numbers those that repeat.
func anchors(text string) []string {
	var names []string
	seen := map[string]int{}
	for _, heading := range headingLine.FindAllStringSubmatch(text, -1) {
		name := strings.ReplaceAll(notInAnchors.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-")
		repeats := seen[name]
		seen[name]++
		if repeats > 0 {
			name += "-" + strconv.Itoa(repeats)
		}
		names = append(names, name)
	}
	return names
}

func TestLinksResolveAndTheReadmeListsEveryPage(t *testing.T) {
	pages, err := filepath.Glob(site.Path("docs/*.md"))
	if err != nil || len(pages) == 0 {
		t.Fatalf("found no pages in docs: %v", err)
	}
	readme := site.Path("README.md")
	listed := map[string]bool{}
	for _, page := range append([]string{readme}, pages...) {
		for _, link := range linkTarget.FindAllStringSubmatch(codeSpan.ReplaceAllString(prose(t, page), ""), -1) {
			if strings.Contains(link[1], "://") {
				continue
			}
			file, anchor, _ := strings.Cut(link[1], "#")
			target := page
			if file != "" {
				target = filepath.Join(filepath.Dir(page), file)
			}
			if page == readme {
				listed[target] = true
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s links to %s, and there is no such file", filepath.Base(page), link[1])
			} else if anchor != "" && !slices.Contains(anchors(prose(t, target)), anchor) {
				t.Errorf("%s links to %s, and there is no such heading", filepath.Base(page), link[1])
			}
		}
	}
	for _, page := range pages {
		if !listed[page] {
			t.Errorf("README.md does not link to docs/%s: add it to the table of pages", filepath.Base(page))
		}
	}
}
