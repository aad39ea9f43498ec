package remote

import (
	"strings"
	"testing"
)

func TestExcerptHidesEveryForm(t *testing.T) {
	secrets := Secrets{"", "p&", `p&"w d`}
	if got := secrets.Excerpt(`p&"w d, p%26%22w+d, p&amp;&#34;w d, p&\"w d, p\u0026\"w d`); got != "***, ***, ***, ***, ***" {
		t.Errorf("got %s", got)
	}
	if got := (Secrets{"at-the-cut"}).Excerpt(strings.Repeat("x", excerptLength-5) + "at-the-cut"); strings.Contains(got, "at") {
		t.Errorf("got %s", got)
	}
}
