package tabular

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

// Encoding is a character encoding. The zero value is one that is not known yet.
type Encoding struct {
	name string
	// codec is nil for UTF-8, which is checked rather than decoded.
	codec encoding.Encoding
}

var (
	plainUTF8 = Encoding{name: "UTF-8"}
	utf16LE   = Encoding{"UTF-16LE", unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)}
	utf16BE   = Encoding{"UTF-16BE", unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)}
	gb18030   = Encoding{"GB18030", simplifiedchinese.GB18030} // GBK and GB2312 are parts of it.
)

// ParseEncoding reads a name that web browsers know, such as gbk, big5 or windows-1252.
func ParseEncoding(text string) (Encoding, error) {
	codec, err := htmlindex.Get(text)
	if err != nil || codec == encoding.Replacement {
		return Encoding{}, errors.New("it is not an encoding such as utf-8, utf-16le, gbk, big5, shift_jis or windows-1252")
	}
	switch codec {
	case unicode.UTF8:
		return plainUTF8, nil
	case simplifiedchinese.GBK:
		return gb18030, nil
	}
	return Encoding{strings.ToUpper(strings.TrimSpace(text)), codec}, nil
}

// marks are the byte-order marks. UTF-32's comes first, since it starts like UTF-16's.
var marks = []struct {
	bytes    string
	encoding Encoding
}{
	{"\xff\xfe\x00\x00", Encoding{"UTF-32LE", utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM)}},
	{"\x00\x00\xfe\xff", Encoding{"UTF-32BE", utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM)}},
	{"\xef\xbb\xbf", plainUTF8}, {"\xff\xfe", utf16LE}, {"\xfe\xff", utf16BE}, {"\x84\x31\x95\x33", gb18030},
}

// notText has the first bytes of what people mistake for a text file.
var notText = map[string]string{
	"PK\x03\x04":       "it is a workbook or a zip archive: save the sheet as CSV",
	"\xd0\xcf\x11\xe0": "it is an Excel workbook: save the sheet as CSV",
	"\x1f\x8b":         "it is compressed: pipe it through gunzip",
}

// A decoder gives a file as UTF-8. ASCII is the same in UTF-8 and GB18030, so it chooses between
// them only at the first other byte, however late that comes.
type decoder struct {
	Encoding
	raw *bufio.Reader
	// decoded is nil until the encoding is chosen.
	decoded io.Reader
}

func newDecoder(source io.Reader, given Encoding) (*decoder, error) {
	d := &decoder{Encoding: plainUTF8, raw: bufio.NewReaderSize(source, sampleSize)}
	sample, err := peek(d.raw)
	if err != nil {
		return nil, err
	}
	for start, problem := range notText {
		if bytes.HasPrefix(sample, []byte(start)) {
			return nil, errors.New(problem)
		}
	}
	for _, mark := range marks {
		if bytes.HasPrefix(sample, []byte(mark.bytes)) {
			_, err := d.raw.Discard(len(mark.bytes))
			d.choose(mark.encoding)
			return d, err
		}
	}
	if given.name == "" {
		given = guessUTF16(sample)
	}
	if given.name != "" {
		d.choose(given)
	}
	return d, nil
}

func (d *decoder) choose(chosen Encoding) {
	d.Encoding, d.decoded = chosen, d.raw
	if chosen.codec != nil {
		d.decoded = chosen.codec.NewDecoder().Reader(d.raw)
	}
}

func (d *decoder) Read(p []byte) (int, error) {
	if d.decoded != nil {
		return d.decoded.Read(p)
	}
	if _, err := d.raw.Peek(1); err != nil {
		return 0, err
	}
	ahead, _ := d.raw.Peek(min(len(p), d.raw.Buffered()))
	switch other := slices.IndexFunc(ahead, func(b byte) bool { return b >= utf8.RuneSelf }); {
	case other < 0:
		return d.raw.Read(p[:len(ahead)])
	case other > 0:
		return d.raw.Read(p[:other])
	}
	sample, err := peek(d.raw)
	switch {
	case err != nil:
		return 0, err
	case likeUTF8(sample):
		d.choose(plainUTF8)
	case likeChinese(sample):
		d.choose(gb18030)
	default:
		return 0, fmt.Errorf("%w: the text is not UTF-8, and does not look like GBK", ErrEncoding)
	}
	return d.decoded.Read(p)
}

// check refuses text that was damaged. The decoders put U+FFFD for what they cannot read.
func (d *decoder) check(text string) error {
	if d.codec == nil && !utf8.ValidString(text) || d.codec != nil && strings.Contains(text, "\ufffd") {
		return fmt.Errorf("%w: the row has bytes that are not %s", ErrEncoding, d.name)
	}
	return nil
}

// guessUTF16 goes by the zero that is half of each ASCII character. Delimiters and line ends are
// ASCII in any language, while a stray NUL in other text has no such side.
func guessUTF16(sample []byte) Encoding {
	var little, big, bare int
	for pair := range slices.Chunk(sample[:len(sample)&^1], 2) {
		switch {
		case pair[1] == 0 && isSyntax(pair[0]):
			little++
		case pair[0] == 0 && isSyntax(pair[1]):
			big++
		case pair[0] == '\n' || pair[1] == '\n' || pair[0] == ',' || pair[1] == ',':
			bare++
		}
	}
	switch {
	case bytes.Count(sample[:min(len(sample), 8)], []byte{0}) == 0 && little+big <= 2*bare:
		return Encoding{}
	case little > 4*big:
		return utf16LE
	case big > 4*little:
		return utf16BE
	}
	return Encoding{}
}

func isSyntax(b byte) bool { return strings.IndexByte("\r\n\t,;\"{", b) >= 0 }

// likeUTF8 allows for some damage, which is then the fault of a row and not of the file.
func likeUTF8(sample []byte) bool {
	good, bad := 0, 0
	for len(sample) > 0 && utf8.FullRune(sample) {
		r, size := utf8.DecodeRune(sample)
		if size > 1 {
			good++
		} else if r == utf8.RuneError {
			bad++
		}
		sample = sample[size:]
	}
	return good >= 2*bad
}

// likeChinese wants half the characters to be among the 3,755 commonest or their punctuation. Almost
// any bytes are valid GB18030, but other encodings come out as rare characters.
func likeChinese(sample []byte) bool {
	common, rare, broken := 0, 0, 0
	for i := 0; i+1 < len(sample); i++ {
		lead, trail := sample[i], sample[i+1]
		switch {
		case lead < utf8.RuneSelf:
			continue
		case trail >= 0xa1 && (lead == 0xa1 || lead == 0xa3 || 0xb0 <= lead && lead <= 0xd7):
			common++
		case trail >= 0x40:
			rare++
		case '0' <= trail && trail <= '9': // Half of a four-byte character, such as an emoji.
		default:
			broken++
		}
		i++
	}
	return common > 0 && common >= rare+20*broken
}
