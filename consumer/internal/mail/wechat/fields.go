package wechat

import (
	"cmp"
	"strings"
	"time"
	"unicode"

	"github.com/duestream/duestream/common/service/mail/mailconfig"
	"github.com/duestream/duestream/consumer/internal/mail"
)

type field struct {
	Value string `json:"value"`
}

// fill replaces in one pass, so a placeholder in a subject stays text.
func fill(fields map[string]string, user mail.User, m mail.Mail, zone *time.Location) map[string]field {
	replacer := strings.NewReplacer(
		"{subject}", m.Subject, "{sender}", cmp.Or(m.FromName, m.From), "{from}", m.From,
		"{received_at}", m.ReceivedAt.In(zone).Format("2006-01-02 15:04"),
		"{user}", user.Name, "{mailbox}", user.Mailbox, "{message_id}", m.MessageID,
	)
	data := make(map[string]field, len(fields))
	for name, text := range fields {
		data[name] = field{fit(mailconfig.FieldKind(name), replacer.Replace(text))}
	}
	return data
}

// fit makes text what a kind of field takes. WeChat refuses the whole message for one value that
// is too long, and perhaps for one that is empty.
func fit(kind, text string) string {
	switch kind {
	case "const", "time", "date":
		return text
	case "character_string":
		return cmp.Or(cut(keep(text, func(r rune) bool { return r > ' ' && r < unicode.MaxASCII }), 32), "-")
	case "phrase":
		return cmp.Or(cut(keep(text, isChinese), 5), "新邮件")
	case "name":
		text = mail.Line(keep(text, isNotEmoji), 64)
		if strings.ContainsFunc(text, func(r rune) bool { return r > unicode.MaxASCII }) {
			return cut(text, 10)
		}
		return cmp.Or(cut(text, 20), "-")
	}
	return cmp.Or(mail.Line(keep(text, isNotEmoji), 20), "-")
}

func isChinese(r rune) bool { return unicode.Is(unicode.Han, r) && isNotEmoji(r) }

// isNotEmoji keeps out what WeChat would strip, and whatever it might count as two characters.
func isNotEmoji(r rune) bool {
	return r <= 0xFFFF && (r < 0x2300 || r > 0x23FF) && (r < 0x2600 || r > 0x27BF) && (r < 0x2B00 || r > 0x2BFF) &&
		!unicode.In(r, unicode.Cf, unicode.Me, unicode.Variation_Selector)
}

func keep(text string, wanted func(rune) bool) string {
	return strings.Map(func(r rune) rune {
		if wanted(r) {
			return r
		}
		return -1
	}, text)
}

func cut(text string, limit int) string {
	runes := []rune(text)
	return string(runes[:min(len(runes), limit)])
}
