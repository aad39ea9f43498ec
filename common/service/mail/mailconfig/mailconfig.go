// Package mailconfig holds the settings of mail reminders: where mail is read, and who is told.
// Its errors name keys, and never repeat an address or a secret.
package mailconfig

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/duestream/duestream/common/service/server/listen"
)

const defaultTimeout = 30 * time.Second

func checkChoice(key, value string, choices ...string) error {
	if slices.Contains(choices, value) {
		return nil
	}
	return fmt.Errorf("%s is %q: set it to one of %s", key, value, strings.Join(choices, ", "))
}

func checkPresent(key, value, what string) error {
	if strings.TrimSpace(value) != "" {
		return nil
	}
	return fmt.Errorf("%s is empty: set it to %s", key, what)
}

func parseURL(key, address string) (*url.URL, error) {
	u, err := url.Parse(address)
	if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, fmt.Errorf("%s is not a URL: write it like https://host/path", key)
	}
	return u, nil
}

// checkServiceURL is for an address that is sent credentials.
func checkServiceURL(section, key, address string, allowPlaintext bool) error {
	key = section + "." + key
	u, err := parseURL(key, address)
	switch {
	case err != nil:
		return err
	case u.User != nil || u.RawQuery != "" || u.Fragment != "":
		return fmt.Errorf("%s has a login, a query or a fragment: keep only https://host/path", key)
	case u.Scheme == "http" && !listen.IsLoopback(u.Hostname()) && !allowPlaintext:
		return plaintextError(section, key, "use https")
	}
	return nil
}

func plaintextError(section, key, fix string) error {
	return fmt.Errorf("%s would send credentials over the network unencrypted: %s, or set %s.allow_plaintext to true", key, fix, section)
}
