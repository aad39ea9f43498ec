package roster

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding/simplifiedchinese"
)

func TestRostersAsPeopleSaveThem(t *testing.T) {
	gbk, _ := simplifiedchinese.GBK.NewEncoder().String("员工邮箱名单\r\n\r\n USER ;Mailbox;OpenID;Enabled;Password\r\n朱镕基;z@x;o1;是;p,1\r\n007;;;否;\r\nbob;b@x;;是;\r\n")
	for _, text := range []string{
		"user,mailbox,openid,enabled,password\n朱镕基,z@x,o1,t,\"p,1\"\n007,,,,\nbob,b@x,,1,\n",
		gbk,
		`[{"user": "朱镕基", "mailbox": "z@x", "openid": "o1", "password": "p,1"}, {"mailbox": "007", "enabled": false}, {"user": "bob", "mailbox": "b@x", "enabled": true}]`,
	} {
		users, err := read(strings.NewReader(text), []string{"007， Z@x", ""})
		want := "[{朱镕基 z@x o1 true  p,1 } {007 007  false   is not enabled} {bob b@x  false   is not on the allow list}]"
		if got := fmt.Sprint(users); err != nil || got != want {
			t.Fatalf("%q gave %s, %v", text, got, err)
		}
		if stored, _ := json.Marshal(users[0]); string(stored) != `{"user":"朱镕基","mailbox":"z@x","openid":"o1","own_password":true}` {
			t.Errorf("Redis would get %s", stored)
		}
	}
}

func TestABadRosterNamesItsLineAndNoPassword(t *testing.T) {
	for text, words := range map[string]string{
		"":                                       "empty",
		"user,password\na,hunter2\na,hunter2":    `line 3: user "a" is on line 2 too`,
		"user,enabled\na,hunter2":                "line 2: enabled is wrong",
		"user,enable,password\na,0,hunter2":      "almost like enabled",
		"a,hunter2\nb,hunter2":                   "header",
		"a,hunter2,hunter2\nb,c,d":               "header",
		`{"user": "a", "password": "hunter2" x}`: "line 1",
		`["hunter2"]`:                            "line 1",
		"{}\n":                                   "neither a user nor a mailbox",
		"hunter2@x.com,2\nb@x.com,3":             "header",
		"user,password\na,hunter2,hunter2":       "line 2",
		"user,password\na,\"hunter2\nb,x":        "line 2",
		`{"user": "a", "password": hunter2}`:     "line 1",
		`[{"user": "a"} "hunter2"]`:              "line 1",
	} {
		if _, err := read(strings.NewReader(text), nil); err == nil || !strings.Contains(err.Error(), words) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q gave %v, want %q", text, err, words)
		}
	}
}

func TestACommandsOutputCountsOnlyIfItSucceeds(t *testing.T) {
	source := Source{Command: `printf 'user\nalice\n'`}
	if users, err := source.Load(t.Context()); err != nil || len(users) != 1 {
		t.Errorf("got %v, %v", users, err)
	}
	source.Command += "; exit 2"
	if users, err := source.Load(t.Context()); err == nil || users != nil {
		t.Errorf("got %v, %v", users, err)
	}
}
