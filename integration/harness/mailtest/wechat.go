package mailtest

import (
	"crypto/rand"
	"encoding/json"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
)

// WeChatPath is the path of a [WeChat]'s address.
const WeChatPath = "/cgi-bin"

const (
	wechatTokenLifetime = 2 * time.Hour
	wechatRenewal       = 5 * time.Minute
	wechatDedupeWindow  = 10 * time.Minute
)

// WeChat serves stable tokens for [WeChatAppID] and [WeChatSecret], and takes messages for
// [WeChatTemplateID] to any openid. The zero value is ready.
type WeChat struct {
	Traffic
	// Fields, if set before it serves, are the fields that the template requires.
	Fields []string

	mu            sync.Mutex
	token         string
	expiries      map[string]time.Time
	tokenRequests int
	faults        map[string]int
	tokenFault    int
	sent          []WeChatMessage
	sentAt        map[[2]string]time.Time // by openid and client_msg_id
}

// WeChatMessage is a message that was accepted, and was not a duplicate.
type WeChatMessage struct {
	OpenID, ClientMsgID, URL, MiniProgramAppID string
	Data                                       map[string]string
	At                                         time.Time
}

type wechatReply struct {
	Code      *int   `json:"errcode,omitempty"`
	Text      string `json:"errmsg,omitempty"`
	MsgID     int64  `json:"msgid,omitempty"`
	Token     string `json:"access_token,omitempty"`
	ExpiresIn int    `json:"expires_in,omitempty"`
}

func wechatError(code int, text string) wechatReply { return wechatReply{Code: &code, Text: text} }

// Sent returns the messages so far.
func (c *WeChat) Sent() []WeChatMessage {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.sent)
}

// TokenRequests is how many have come.
func (c *WeChat) TokenRequests() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.tokenRequests
}

// Fail has messages to an openid, or to all if that is empty, answered with a code. Code 0 ends that.
func (c *WeChat) Fail(openID string, code int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.faults == nil {
		c.faults = map[string]int{}
	}
	c.faults[openID] = code
}

// FailTokens has requests for a token answered with a code. Code 0 ends that.
func (c *WeChat) FailTokens(code int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.tokenFault = code
}

// Revoke voids the tokens issued so far, as a forced refresh by another program does.
func (c *WeChat) Revoke() {
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.expiries)
}

func (c *WeChat) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	serve := map[string]func(*http.Request) wechatReply{
		WeChatPath + "/stable_token": c.issue, WeChatPath + "/message/template/send": c.send,
	}[r.URL.Path]
	switch {
	case !c.admit(r):
	case serve == nil:
		http.NotFound(w, r)
	case r.Method != http.MethodPost:
		writeJSON(w, http.StatusOK, wechatError(43002, "require POST method"))
	default:
		c.mu.Lock()
		reply := serve(r)
		c.mu.Unlock()
		writeJSON(w, http.StatusOK, reply)
	}
}

func (c *WeChat) issue(r *http.Request) wechatReply {
	c.tokenRequests++
	var request struct {
		Grant  string `json:"grant_type"`
		AppID  string `json:"appid"`
		Secret string `json:"secret"`
		Force  bool   `json:"force_refresh"`
	}
	switch {
	case json.NewDecoder(r.Body).Decode(&request) != nil:
		return wechatError(47001, "data format error")
	case c.tokenFault != 0:
		return wechatError(c.tokenFault, "refused")
	case request.Grant != "client_credential":
		return wechatError(40002, "invalid grant_type")
	case request.AppID != WeChatAppID:
		return wechatError(40013, "invalid appid")
	case request.Secret != WeChatSecret:
		// Errors repeat secrets so that tests can see them hidden.
		return wechatError(40001, "invalid credential "+request.Secret)
	}
	if request.Force || c.expiries == nil {
		c.expiries = map[string]time.Time{}
	}
	if time.Until(c.expiries[c.token]) < wechatRenewal {
		c.token = "token-" + rand.Text()
		c.expiries[c.token] = time.Now().Add(wechatTokenLifetime)
	}
	return wechatReply{Token: c.token, ExpiresIn: int(time.Until(c.expiries[c.token]).Seconds())}
}

func (c *WeChat) send(r *http.Request) wechatReply {
	var request struct {
		To          string `json:"touser"`
		TemplateID  string `json:"template_id"`
		ID          string `json:"client_msg_id"`
		URL         string
		MiniProgram struct{ AppID string }
		Data        map[string]struct{ Value string }
	}
	token := r.URL.Query().Get("access_token")
	switch {
	case c.expiries[token].IsZero():
		return wechatError(40001, "invalid credential, access_token is invalid or not latest: "+token)
	case time.Now().After(c.expiries[token]):
		return wechatError(42001, "access_token expired")
	case json.NewDecoder(r.Body).Decode(&request) != nil:
		return wechatError(47001, "data format error")
	case c.faults[""] != 0:
		return wechatError(c.faults[""], "refused, with "+token)
	case c.faults[request.To] != 0:
		return wechatError(c.faults[request.To], "refused, with "+token)
	case request.To == "":
		return wechatError(40003, "invalid openid")
	case request.TemplateID != WeChatTemplateID:
		return wechatError(40037, "invalid template_id")
	}
	data := map[string]string{}
	for name, field := range request.Data {
		data[name] = field.Value
	}
	for _, name := range slices.Concat(c.Fields, slices.Sorted(maps.Keys(data))) {
		if rule := fieldRules[strings.TrimRight(name, "0123456789")]; data[name] == "" || rule != nil && !rule.MatchString(data[name]) {
			return wechatError(47003, "argument invalid! data."+name+".value invalid")
		}
	}
	if c.sentAt == nil {
		c.sentAt = map[[2]string]time.Time{}
	}
	if key := [2]string{request.To, request.ID}; request.ID == "" || time.Since(c.sentAt[key]) > wechatDedupeWindow {
		c.sentAt[key] = time.Now()
		c.sent = append(c.sent, WeChatMessage{
			OpenID: request.To, ClientMsgID: request.ID, URL: request.URL, MiniProgramAppID: request.MiniProgram.AppID, Data: data, At: time.Now(),
		})
	}
	return wechatReply{Code: new(0), Text: "ok", MsgID: 1<<60 + int64(len(c.sent))}
}

var fieldRules = map[string]*regexp.Regexp{
	"thing":            regexp.MustCompile(`^\P{Cc}{1,20}$`),
	"character_string": regexp.MustCompile(`^[!-~]{1,32}$`),
	"phrase":           regexp.MustCompile(`^\p{Han}{1,5}$`),
	"name":             regexp.MustCompile(`^(\P{Cc}{1,10}|[ -~]{1,20})$`),
	"time":             regexp.MustCompile(`^(\d{4}-\d\d-\d\d )?\d\d:\d\d$`),
	"number":           regexp.MustCompile(`^[\d.]{1,32}$`),
}
