package reminder

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/duestream/duestream/common/service/mail/mailconfig"
	"github.com/duestream/duestream/common/service/mail/roster"
)

// Passwords are users' own credentials. They never go into Redis, so a consumer reads the roster for
// itself, but only once it meets a user who has some.
type Passwords struct {
	Section *mailconfig.Section
	Log     *slog.Logger

	mu       sync.Mutex
	users    map[string]roster.User
	err      error // of the last reading
	loadedAt time.Time
}

// missInterval is how soon a user who is not known has the roster read again.
const missInterval = 5 * time.Second

func (p *Passwords) complete(ctx context.Context, user roster.User) (roster.User, error) {
	if !user.OwnPassword {
		return user, nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	// A password goes only to the mailbox that the roster has beside it.
	known := func() bool { return p.users[user.Name].OwnPassword && p.users[user.Name].Mailbox == user.Mailbox }
	if age := time.Since(p.loadedAt); age >= p.Section.ReloadEvery || !known() && age >= missInterval {
		p.load(ctx)
	}
	if !known() {
		return user, cmp.Or(p.err, errors.New("the user has a password in the producer's roster, but not in this consumer's"))
	}
	return p.users[user.Name], nil
}

// load keeps the passwords that it has if the roster is broken or empty.
func (p *Passwords) load(ctx context.Context) {
	users, err := p.Section.LoadRoster(ctx)
	p.err, p.loadedAt = err, time.Now()
	if err != nil || len(users) == 0 {
		p.Log.Warn("the roster is broken or empty: keeping the passwords as they were", "error", err)
		return
	}
	p.users = make(map[string]roster.User, len(users))
	for _, user := range users {
		p.users[user.Name] = user
	}
}
