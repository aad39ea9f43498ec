package wire

import (
	"encoding/base64"
	"errors"
	"strings"
)

// CheckSecret refuses a signing secret that Standard Webhooks does not allow, such as the bare
// prefix that an unset variable leaves. The error does not repeat it.
func CheckSecret(secret string) error {
	key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(secret, "whsec_"))
	if err != nil || len(key) < 24 || len(key) > 64 {
		return errors.New("secret is not whsec_ and then base64 of 24 to 64 bytes: make one with echo whsec_$(openssl rand -base64 32)")
	}
	return nil
}
