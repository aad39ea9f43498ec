// Package roster reads the users whose mail is watched.
package roster

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/duestream/duestream/common/service/input/tabular"
	"github.com/duestream/duestream/common/service/input/units"
)

// User is one row. Its JSON is what may be stored in Redis, and so has no credentials.
type User struct {
	Name    string `json:"user"`
	Mailbox string `json:"mailbox"`
	OpenID  string `json:"openid,omitempty"`
	// OwnPassword tells a consumer to look up Login and Password in the roster.
	OwnPassword bool   `json:"own_password,omitempty"`
	Login       string `json:"-"`
	Password    string `json:"-"`
	// LeftOut says why the user is not watched, if so.
	LeftOut string `json:"-"`
}

var columns = []string{"user", "mailbox", "openid", "enabled", "login", "password"}

// read reads every user of a roster, and marks those whom enabled or the allow list leaves out.
//
// One bad row fails it all, since to pass over the row would be to remove its user. No error
// repeats a value other than a user's name: a slip can put a password in any column.
func read(from io.Reader, allow []string) ([]User, error) {
	users, err := readRows(from, allow)
	if fault, ok := errors.AsType[*tabular.LineError](err); ok {
		return nil, fault.Discreet()
	}
	return users, err
}

func readRows(from io.Reader, allow []string) ([]User, error) {
	reader, err := tabular.NewReader(from, tabular.Options{Columns: columns})
	if err != nil {
		return nil, err
	}
	allowed := splitNames(allow)
	var users []User
	lines := map[string]int{}
	for {
		row, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return users, nil
		} else if err != nil {
			return nil, err
		}
		user, err := readUser(row)
		if first, repeated := lines[user.Name]; err == nil && repeated {
			err = fmt.Errorf("user %.80q is on line %d too", user.Name, first)
		}
		if err != nil {
			return nil, &tabular.LineError{Line: row.Line, Err: err}
		}
		if len(allowed) > 0 && !allowed[strings.ToLower(user.Name)] && !allowed[strings.ToLower(user.Mailbox)] {
			user.LeftOut = cmp.Or(user.LeftOut, "is not on the allow list")
		}
		users, lines[user.Name] = append(users, user), row.Line
	}
}

// splitNames takes ASCII and full-width commas alike.
func splitNames(lists []string) map[string]bool {
	names := map[string]bool{}
	for _, name := range strings.FieldsFunc(strings.Join(lists, ","), func(r rune) bool { return strings.ContainsRune(",，、\n", r) }) {
		name = strings.TrimSpace(name)
		if name != "" {
			names[strings.ToLower(name)] = true
		}
	}
	return names
}

func readUser(row *tabular.Row) (User, error) {
	if err := checkColumns(row); err != nil {
		return User{}, err
	}
	value := func(name string) string { return strings.TrimSpace(row.Get(name).Value()) }
	user := User{
		Name: cmp.Or(value("user"), value("mailbox")), Mailbox: cmp.Or(value("mailbox"), value("user")),
		OpenID: value("openid"), Login: value("login"), Password: row.Get("password").Value(),
	}
	user.OwnPassword = user.Password != ""
	if user.Name == "" {
		return user, errors.New("it has neither a user nor a mailbox: a roster needs a header that names one of those columns")
	}
	if row.Get("enabled").Type == tabular.Absent {
		return user, nil
	}
	enabled, err := parseEnabled(value("enabled"))
	if !enabled {
		user.LeftOut = "is not enabled"
	}
	return user, err
}

// checkColumns refuses a slip such as "enable", which would else turn every user on.
func checkColumns(row *tabular.Row) error {
	for _, name := range columns {
		if row.Get(name).Type == tabular.Absent && slices.ContainsFunc(row.Fields, func(f tabular.Field) bool { return tabular.Resembles(f.Name, name) }) {
			return fmt.Errorf("a column is named almost like %s: name it exactly that, or something else", name)
		}
	}
	return nil
}

// parseEnabled takes what databases and spreadsheets write. An empty cell is no.
func parseEnabled(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "t", "y", "1.0", "是", "启用":
		return true, nil
	case "", "f", "n", "0.0", "否", "停用", "禁用":
		return false, nil
	}
	enabled, err := units.ParseBool(text)
	if err != nil {
		return false, fmt.Errorf("enabled is wrong: %w", err)
	}
	return enabled, nil
}
