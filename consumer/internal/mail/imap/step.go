package imap

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/emersion/go-imap/v2"
	"github.com/emersion/go-imap/v2/imapclient"

	"github.com/duestream/duestream/consumer/internal/mail"
)

const (
	// maxHeaderSize keeps mails with huge headers from using up a step's budget.
	maxHeaderSize = 16 << 10
	// maxClockLag is how far the server's clock may be behind, as with a wrong time zone.
	maxClockLag = 24 * time.Hour
)

type state struct {
	Validity uint32   `json:"uid_validity"`
	LastUID  imap.UID `json:"last_uid"`
	// A mail that is moved in gets a new UID too.
	Ledger mail.Ledger `json:"ledger"`
}

func step(client *imapclient.Client, owner mail.Owner, saved []byte) (changes mail.Changes, err error) {
	defer func() {
		err = refused(err, errInboxRefused, "check that IMAP is enabled for this mailbox, and look in the server's log")
	}()
	inbox, err := client.Select("INBOX", &imap.SelectOptions{ReadOnly: true}).Wait()
	if err != nil {
		return changes, err
	}
	s := mail.LoadState[state](owner, saved)
	// Some servers leave UIDNEXT out. One that has gone back is of a mailbox restored from a backup.
	rewound := inbox.UIDNext != 0 && inbox.UIDNext <= s.LastUID
	if !s.Ledger.Started() || s.Validity != inbox.UIDValidity || rewound {
		s, err = baseline(client, inbox)
		if err == nil {
			changes.State, err = mail.SaveState(owner, s)
		}
		return changes, err
	}

	uids, err := arrivals(client, inbox, s.LastUID)
	if err != nil || len(uids) == 0 {
		return mail.Changes{State: saved}, err
	}
	changes.More = len(uids) > mail.StepSize
	uids = uids[:min(len(uids), mail.StepSize)]
	listing, _, err := fetch(client, imap.UIDSetNum(uids...), inbox.UIDValidity)
	if err != nil {
		return changes, err
	}
	listing.Last = !changes.More
	s.LastUID, changes.Mail = uids[len(uids)-1], s.Ledger.Record(listing)
	changes.State, err = mail.SaveState(owner, s)
	return changes, err
}

// baseline starts after what the inbox held when it was opened. It records the latest of that, to
// know it again if it is moved out and back.
func baseline(client *imapclient.Client, inbox *imap.SelectData) (s state, err error) {
	s.Validity = inbox.UIDValidity
	listing := mail.Listing{ServerTime: serverTime(nil)}
	if count := inbox.NumMessages; count > 0 {
		latest := imap.SeqSet{{Start: count - min(count, mail.StepSize) + 1, Stop: count}}
		listing, s.LastUID, err = fetch(client, latest, s.Validity)
		if err != nil {
			return s, err
		}
		if s.LastUID == 0 && inbox.UIDNext == 0 {
			return s, &imap.Error{Text: "it gave no UID to start from"}
		}
	}
	s.LastUID = max(s.LastUID, max(inbox.UIDNext, 1)-1)
	listing.Last = true
	s.Ledger.Record(listing)
	return s, nil
}

// arrivals returns the UIDs after last, in order.
func arrivals(client *imapclient.Client, inbox *imap.SelectData, last imap.UID) ([]imap.UID, error) {
	if inbox.UIDNext == last+1 || inbox.NumMessages == 0 {
		return nil, nil
	}
	found, err := client.UIDSearch(&imap.SearchCriteria{UID: []imap.UIDSet{{{Start: last + 1, Stop: 0}}}}, nil).Wait()
	if err != nil {
		return nil, err
	}
	// The ranges are walked, not expanded: a few bytes can name billions. They are in order.
	ranges, _ := found.All.(imap.UIDSet)
	var uids []imap.UID
	for _, r := range ranges {
		// N:* includes the last mail even if its UID is below N.
		for uid := max(r.Start, last+1); uid != 0 && uid <= r.Stop && len(uids) <= mail.StepSize; uid++ {
			uids = append(uids, uid)
		}
	}
	return uids, nil
}

func fetch(client *imapclient.Client, set imap.NumSet, validity uint32) (listing mail.Listing, highest imap.UID, err error) {
	messages, err := collect(client.Fetch(set, &imap.FetchOptions{
		UID: true, Flags: true, InternalDate: true,
		BodySection: []*imap.FetchItemBodySection{{
			Peek: true, Specifier: imap.PartSpecifierHeader, HeaderFields: []string{"SUBJECT", "FROM", "MESSAGE-ID"},
			Partial: &imap.SectionPartial{Size: maxHeaderSize},
		}},
	}))
	if err != nil {
		return listing, 0, err
	}
	slices.SortFunc(messages, func(a, b *imapclient.FetchMessageBuffer) int { return cmp.Compare(a.UID, b.UID) })
	for _, message := range messages {
		item := mail.Item{ID: fmt.Sprint(validity, message.UID), Read: slices.Contains(message.Flags, imap.FlagSeen)}
		if len(message.BodySection) > 0 {
			item.Mail = readHeader(message.BodySection[0].Bytes)
		}
		item.ReceivedAt = message.InternalDate
		if item.ReceivedAt.IsZero() {
			item.ReceivedAt = time.Now()
		}
		listing.Items, highest = append(listing.Items, item), message.UID
	}
	listing.ServerTime = serverTime(listing.Items)
	return listing, highest, nil
}

// serverTime is the least that the server's clock can show, which IMAP has no way to ask for.
// A date in the future proves nothing, since a client may store a mail under any.
func serverTime(items []mail.Item) time.Time {
	now := time.Now()
	least := now.Add(-maxClockLag)
	for _, item := range items {
		if item.ReceivedAt.After(least) && !item.ReceivedAt.After(now) {
			least = item.ReceivedAt
		}
	}
	return least
}
