package mail

import (
	"cmp"
	"strings"
	"unicode"
	"unicode/utf8"
)

// maxText is in characters. Exchange cuts subjects at the same length.
const maxText = 255

// tidy bounds and cleans what a stranger wrote.
func (m Mail) tidy() Mail {
	name := Line(m.FromName, maxText)
	return Mail{
		MessageID: Line(m.MessageID, maxText), From: cmp.Or(Line(m.From, maxText), name), FromName: name,
		Subject: Line(m.Subject, maxText), ReceivedAt: m.ReceivedAt.UTC(),
	}
}

// Line makes text one line of valid UTF-8, of at most limit characters. An ellipsis marks a cut.
func Line(text string, limit int) string {
	words := strings.FieldsFunc(strings.ToValidUTF8(text, "\uFFFD"), func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) })
	text = strings.Join(words, " ")
	if utf8.RuneCountInString(text) <= limit {
		return text
	}
	return string([]rune(text)[:limit-1]) + "…"
}
