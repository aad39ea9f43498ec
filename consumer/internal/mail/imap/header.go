package imap

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"io"
	netmail "net/mail"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/emersion/go-message/charset"
	"github.com/emersion/go-message/textproto"

	"github.com/duestream/duestream/consumer/internal/mail"
)

// readHeader makes the best of whatever it is given: a garbled reminder is better than none.
func readHeader(raw []byte) mail.Mail {
	if len(raw) >= maxHeaderSize {
		// Half a character at the cut would make UTF-8 look like another charset.
		raw = bytes.TrimRightFunc(raw, func(r rune) bool { return r == utf8.RuneError })
	}
	// On an error, the fields before it are returned.
	header, _ := textproto.ReadHeader(bufio.NewReader(io.MultiReader(bytes.NewReader(raw), strings.NewReader("\r\n\r\n"))))
	m := mail.Mail{MessageID: header.Get("Message-Id"), Subject: decodeWords(guessText(header.Get("Subject")))}
	m.FromName, m.From = readSender(guessText(header.Get("From")))
	return m
}

var (
	// A quoted name may itself hold angle brackets.
	nameAndAddress = regexp.MustCompile(`^((?:"(?:[^"\\]|\\.)*"|[^<])*)<([^<>]*)>`)
	quoting        = regexp.MustCompile(`\\(.)|"`)
	encodedWord    = regexp.MustCompile(`=\?([^?*\s]+)(?:\*[^?\s]*)?\?([bBqQ])\?([^?]*)\?=`)
	quotedByte     = regexp.MustCompile(`=[0-9a-fA-F]{2}`)
)

func readSender(from string) (name, address string) {
	if match := nameAndAddress.FindStringSubmatch(from); match != nil {
		return decodeWords(quoting.ReplaceAllString(strings.TrimSpace(match[1]), "$1")), match[2]
	}
	if parsed, err := netmail.ParseAddress(from); err == nil {
		return parsed.Name, parsed.Address
	}
	return decodeWords(from), ""
}

// decodeWords decodes RFC 2047. Unlike mime.WordDecoder it joins the bytes of neighbouring words
// first, since mailers split characters between them.
func decodeWords(text string) string {
	var decoded, run strings.Builder
	var runCharset string
	flush := func() {
		decoded.WriteString(toUTF8(runCharset, run.String()))
		run.Reset()
	}
	end := 0
	for _, at := range encodedWord.FindAllStringSubmatchIndex(text, -1) {
		payload, ok := decodePayload(text[at[4]:at[5]], text[at[6]:at[7]])
		if !ok {
			continue
		}
		if between := text[end:at[0]]; end == 0 || strings.TrimSpace(between) != "" {
			flush()
			decoded.WriteString(between)
		}
		if name := strings.ToLower(text[at[2]:at[3]]); name != runCharset {
			flush()
			runCharset = name
		}
		run.WriteString(payload)
		end = at[1]
	}
	flush()
	return decoded.String() + text[end:]
}

func decodePayload(encoding, text string) (string, bool) {
	if strings.EqualFold(encoding, "b") {
		payload, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(text, "="))
		return string(payload), err == nil
	}
	return quotedByte.ReplaceAllStringFunc(strings.ReplaceAll(text, "_", " "), func(quoted string) string {
		b, _ := hex.DecodeString(quoted[1:]) // The pattern has checked it.
		return string(b)
	}), true
}

func toUTF8(name, text string) string {
	// Mail labelled with the first two often uses characters that only their superset has.
	if name == "gb2312" || name == "gbk" {
		name = "gb18030"
	}
	if text == "" {
		return ""
	}
	reader, err := charset.Reader(name, strings.NewReader(text))
	if err != nil {
		return guessText(text)
	}
	converted, _ := io.ReadAll(reader) // Decoders replace what they cannot read.
	return string(converted)
}

// guessText is for bytes with no usable label. Those that are not UTF-8 come mostly from Chinese mailers.
func guessText(text string) string {
	if utf8.ValidString(text) {
		return text
	}
	return toUTF8("gb18030", text)
}
