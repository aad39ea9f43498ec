package mailconfig

import (
	"strings"
	"testing"
)

const secret = "hunter2"

func wantVerdict(t *testing.T, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && (!strings.Contains(err.Error(), want) || strings.Contains(err.Error(), secret)) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func TestSourceCheck(t *testing.T) {
	app := &OAuth{Tenant: "corp", ClientID: "id", ClientSecret: secret}
	for _, test := range []struct {
		source Source
		want   string
	}{
		{Source{Protocol: IMAP, Address: "127.0.0.1:1143", TLS: NoTLS, MasterUser: "boss", Password: secret}, ""},
		{Source{Protocol: IMAP, Address: "[::1]:143", TLS: NoTLS}, ""},
		{Source{Protocol: IMAP, Address: "mail.example.com", TLS: NoTLS, AllowPlaintext: true}, ""},
		{Source{Protocol: EWS, Address: "https://mail.example.com/EWS/Exchange.asmx", Auth: AuthNTLM}, ""},
		{Source{Protocol: Graph, OAuth: app}, ""},
		{Source{}, "protocol"},
		{Source{Protocol: IMAP}, "address is empty"},
		{Source{Protocol: EWS, MasterUser: "boss", Password: secret}, "address is empty"},
		{Source{Protocol: IMAP, Address: "imaps://mail.example.com"}, "host and port"},
		{Source{Protocol: IMAP, Address: "mail.example.com", TLS: "ssl"}, "tls, starttls, none"},
		{Source{Protocol: IMAP, Address: "mail.example.com", TLS: NoTLS}, "allow_plaintext"},
		{Source{Protocol: IMAP, Address: "localhost", Auth: AuthNTLM}, "auth is"},
		{Source{Protocol: IMAP, Address: "localhost", MasterUser: "boss"}, "password is empty"},
		{Source{Protocol: IMAP, Address: "localhost", Password: secret}, "master_user is empty"},
		{Source{Protocol: EWS, Address: "http://mail.example.com"}, "allow_plaintext"},
		{Source{Protocol: EWS, Address: "https://boss:" + secret + "@mail.example.com"}, "has a login"},
		{Source{Protocol: EWS, Address: "https://mail.example.com", TLS: NoTLS}, "only for protocol imap"},
		{Source{Protocol: EWS, OAuth: app, Auth: AuthBasic}, "oauth is unused"},
		{Source{Protocol: EWS, OAuth: app, Password: secret}, "unused with oauth"},
		{Source{Protocol: Graph}, "oauth is missing"},
		{Source{Protocol: Graph, OAuth: &OAuth{}}, "oauth.tenant"},
		{Source{Protocol: Graph, OAuth: &OAuth{ClientID: "id", ClientSecret: secret, TokenURL: "http://example.com"}}, "oauth.token_url would send"},
	} {
		wantVerdict(t, test.source.Check(), test.want)
	}
}

func TestSourceDefaults(t *testing.T) {
	app := &OAuth{Tenant: "corp"}
	for protocol, want := range map[string]string{
		IMAP: "outlook.office365.com:993", EWS: "https://outlook.office365.com/EWS/Exchange.asmx", Graph: "https://graph.microsoft.com/v1.0",
	} {
		got := Source{Protocol: protocol, OAuth: app}.WithDefaults()
		if got.Address != want || got.OAuth.TokenURL != "https://login.microsoftonline.com/corp/oauth2/v2.0/token" || app.TokenURL != "" {
			t.Errorf("%s: got %+v, %+v", protocol, got, got.OAuth)
		}
	}
}

func TestNotifyCheck(t *testing.T) {
	wantVerdict(t, Notify{}.Check(), "add webhook")
	for want, webhook := range map[string]Webhook{
		"":                {URL: "http://127.0.0.1:9000/mail"},
		"webhook.url":     {URL: "example.com/" + secret},
		"webhook.secret":  {URL: "https://example.com", Secret: secret},
		"allow_plaintext": {URL: "http://ann:" + secret + "@example.com"},
	} {
		wantVerdict(t, Notify{Webhook: &webhook}.Check(), want)
	}
	for want, edit := range map[string]func(*WeChat){
		"":                    func(*WeChat) {},
		"wechat.secret":       func(w *WeChat) { w.Secret = "" },
		"wechat.time_zone":    func(w *WeChat) { w.TimeZone = "Beijing" },
		"allow_plaintext":     func(w *WeChat) { w.Address = "http://example.com" },
		"mini_program.app_id": func(w *WeChat) { w.MiniProgram = &MiniProgram{} },
		"fields is empty":     func(w *WeChat) { w.Fields = nil },
		"placeholder {title}": func(w *WeChat) { w.Fields["thing2"] = "{title}" },
		"no longer shown":     func(w *WeChat) { w.Fields["remark"] = "hello" },
		"approved":            func(w *WeChat) { w.Fields["const2"] = "{subject}" },
		"takes only a time":   func(w *WeChat) { w.Fields["time2"] = "{subject}" },
	} {
		wechat := &WeChat{AppID: "wx", Secret: secret, TemplateID: "t", Fields: map[string]string{"thing1": "{subject}"}}
		edit(wechat)
		wantVerdict(t, Notify{WeChat: wechat}.Check(), want)
	}
}
