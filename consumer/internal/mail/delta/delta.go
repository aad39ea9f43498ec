// Package delta follows an inbox whose server lists the changes since a cursor, as EWS and Graph do.
package delta

import (
	"context"
	"errors"
	"time"

	"github.com/duestream/duestream/consumer/internal/mail"
)

// ErrStaleCursor is what a feed's error wraps when the cursor is of no more use.
var ErrStaleCursor = errors.New("the server refuses the sync state")

// Query asks for a page.
type Query struct {
	// Cursor is empty to list the inbox from its start.
	Cursor string
	// Since, unless zero, lets a listing from the start leave out mail received earlier.
	Since time.Time
	Size  int
}

// Page is the answer to a query.
type Page struct {
	mail.Listing
	Cursor string
	// Entries also counts the changes that are not items, such as removals.
	Entries int
}

// Feed is one protocol's way of listing changes.
type Feed struct {
	Protocol string
	List     func(context.Context, mail.User, Query) (Page, error)
	// DrainSize is the size of a page while the inbox is listed from its start.
	DrainSize int
	// FilterLimit is how many entries the server gives for a query with Since before it silently
	// stops. It is 0 if there is no such query.
	FilterLimit int
}

type state struct {
	Cursor string `json:"cursor"`
	// Live is set once the listing from the start has ended.
	Live bool `json:"live,omitempty"`
	// Listed counts towards the filter's limit.
	Listed     int         `json:"listed,omitempty"`
	Unfiltered bool        `json:"unfiltered,omitempty"`
	Ledger     mail.Ledger `json:"ledger"`
}

// Check is [mail.Source.Check].
func (f Feed) Check(ctx context.Context, user mail.User, saved []byte) (mail.Changes, error) {
	if err := user.CheckMailbox(); err != nil {
		return mail.Changes{}, err
	}
	owner := mail.Owner{Protocol: f.Protocol, Mailbox: user.Mailbox}
	before := mail.LoadState[state](owner, saved)
	after, changes, err := f.step(ctx, user, before)
	if errors.Is(err, ErrStaleCursor) && before.Cursor != "" {
		// The ledger stays, so mail that came since the last check is still told. A server that
		// refuses a cursor it has only just given must wait for the next check, or this would spin.
		after, changes, err = &state{Ledger: before.Ledger}, mail.Changes{More: before.Live}, nil
	}
	if err != nil {
		return mail.Changes{}, err
	}
	if after == nil {
		return mail.Changes{State: saved}, nil
	}
	changes.State, err = mail.SaveState(owner, *after)
	if err != nil {
		return mail.Changes{}, err
	}
	return changes, nil
}

// step returns no state if nothing happened.
func (f Feed) step(ctx context.Context, user mail.User, s state) (*state, mail.Changes, error) {
	size := mail.StepSize
	if !s.Live {
		size = f.DrainSize
	}
	for ; ; size = mail.StepSize {
		page, err := f.list(ctx, user, s, size)
		if err != nil {
			return nil, mail.Changes{}, err
		}
		page.Last = page.Last || page.Cursor == s.Cursor
		// Servers give a new cursor even then. The old one serves until they say otherwise.
		if page.Last && page.Entries == 0 && s.Live && !s.Ledger.InRound() {
			return nil, mail.Changes{}, nil
		}
		// A large page is for passing old mail. One that is full of new mail is asked for again, smaller.
		if next, changes := f.advance(s, page); len(changes.Mail) <= mail.StepSize || size <= mail.StepSize {
			return &next, changes, nil
		}
	}
}

func (f Feed) filters(s state) bool { return f.FilterLimit > 0 && !s.Unfiltered }

func (f Feed) list(ctx context.Context, user mail.User, s state, size int) (Page, error) {
	query := Query{Cursor: s.Cursor, Size: size}
	if s.Cursor != "" || !f.filters(s) {
		return f.List(ctx, user, query)
	}
	if s.Ledger.Started() {
		query.Since = time.Unix(s.Ledger.Floor, 0)
		return f.List(ctx, user, query)
	}
	// The server's clock is unknown until it answers. If it is behind, this filter may hide new mail.
	query.Since = time.Now().Add(-2 * mail.Window)
	page, err := f.List(ctx, user, query)
	if err != nil || page.ServerTime.Add(-mail.Window).After(query.Since) {
		return page, err
	}
	query.Since = page.ServerTime.Add(-2 * mail.Window)
	return f.List(ctx, user, query)
}

func (f Feed) advance(s state, page Page) (state, mail.Changes) {
	s.Cursor, s.Live = page.Cursor, s.Live || page.Last
	if f.filters(s) {
		s.Listed += page.Entries
		// The server may be holding mail back, so the round goes on with a listing that has no limit.
		if page.Last && s.Listed >= f.FilterLimit {
			s, page.Last = state{Unfiltered: true, Ledger: s.Ledger}, false
		}
	}
	fresh := s.Ledger.Record(page.Listing)
	return s, mail.Changes{Mail: fresh, More: !page.Last}
}
