package mailconfig

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // A container often has no zones of its own.
)

const wechatKey = "mail.notify.wechat"

// WeChat is a service account and the template that it sends.
type WeChat struct {
	Address    string `yaml:"address"`
	AppID      string `yaml:"app_id"`
	Secret     string `yaml:"secret"`
	TemplateID string `yaml:"template_id"`
	// Fields gives the text for each of the template's fields, such as thing1, with placeholders such as {subject}.
	Fields map[string]string `yaml:"fields"`
	// URL is the page that a tap on the message opens.
	URL string `yaml:"url"`
	// MiniProgram is opened in place of URL where the phone can.
	MiniProgram *MiniProgram `yaml:"mini_program"`
	// TimeZone is the one that {received_at} is written in.
	TimeZone       string        `yaml:"time_zone"`
	CAFile         string        `yaml:"ca_file"`
	AllowPlaintext bool          `yaml:"allow_plaintext"`
	MaxConnections int           `yaml:"max_connections"`
	Timeout        time.Duration `yaml:"timeout"`
}

// MiniProgram is a page of a mini program that is linked to the service account.
type MiniProgram struct {
	AppID    string `yaml:"app_id"`
	PagePath string `yaml:"page_path"`
}

// WithDefaults returns a copy with what was left out filled in.
func (w WeChat) WithDefaults() WeChat {
	w.Address = cmp.Or(w.Address, "https://api.weixin.qq.com/cgi-bin")
	w.TimeZone = cmp.Or(w.TimeZone, "Asia/Shanghai")
	w.MaxConnections, w.Timeout = cmp.Or(w.MaxConnections, 16), cmp.Or(w.Timeout, defaultTimeout)
	return w
}

func (w WeChat) check() error {
	if _, err := time.LoadLocation(w.TimeZone); err != nil {
		return fmt.Errorf("%s.time_zone is %q: set it to a zone such as Asia/Shanghai", wechatKey, w.TimeZone)
	}
	if w.URL != "" {
		if _, err := parseURL(wechatKey+".url", w.URL); err != nil {
			return err
		}
	}
	if w.MiniProgram != nil && w.MiniProgram.AppID == "" {
		return fmt.Errorf("%s.mini_program.app_id is empty: set it to the mini program's AppID", wechatKey)
	}
	return cmp.Or(
		checkServiceURL(wechatKey, "address", w.Address, w.AllowPlaintext),
		checkPresent(wechatKey+".app_id", w.AppID, "the service account's AppID"),
		checkPresent(wechatKey+".secret", w.Secret, "the service account's AppSecret"),
		checkPresent(wechatKey+".template_id", w.TemplateID, "the ID of one of the account's templates"),
		w.checkFields(),
	)
}

var (
	placeholder  = regexp.MustCompile(`\{\w*\}`)
	placeholders = []string{"{subject}", "{sender}", "{from}", "{received_at}", "{user}", "{mailbox}", "{message_id}"}
)

// FieldKind is the part of a template field's name that says what it may hold: thing, for thing12.
func FieldKind(name string) string { return strings.TrimRight(name, "0123456789") }

func (w WeChat) checkFields() error {
	if len(w.Fields) == 0 {
		return fmt.Errorf(`%s.fields is empty: give the text of each of the template's fields, like {thing1: "{subject}", time2: "{received_at}"}`, wechatKey)
	}
	for _, name := range slices.Sorted(maps.Keys(w.Fields)) {
		if err := checkField(wechatKey+".fields."+name, FieldKind(name), w.Fields[name]); err != nil {
			return err
		}
	}
	return nil
}

func checkField(key, kind, text string) error {
	if kind == "first" || kind == "remark" {
		return fmt.Errorf("%s is no longer shown by WeChat: remove it", key)
	}
	for _, used := range placeholder.FindAllString(text, -1) {
		switch {
		case !slices.Contains(placeholders, used):
			return fmt.Errorf("%s has the unknown placeholder %s: use %s", key, used, strings.Join(placeholders, ", "))
		case kind == "const":
			return fmt.Errorf("%s takes only a value that WeChat has approved: write that in place of %s", key, used)
		case (kind == "time" || kind == "date") && text != "{received_at}":
			return fmt.Errorf(`%s takes only a time: set it to "{received_at}"`, key)
		}
	}
	return checkPresent(key, text, `some text, or a placeholder such as "{subject}"`)
}
