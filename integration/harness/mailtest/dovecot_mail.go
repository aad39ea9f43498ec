package mailtest

import (
	"errors"
	"fmt"
	"mime"
	"net/mail"
	"os/exec"
	"testing"
	"time"

	"github.com/emersion/go-imap/v2"
	"github.com/emersion/go-imap/v2/imapclient"
)

// Deliver puts mail in an inbox.
func (d *Dovecot) Deliver(tb testing.TB, mailbox string, messages ...Message) {
	tb.Helper()
	d.as(tb, mailbox, func(client *imapclient.Client) error {
		for _, m := range messages {
			m = m.withDefaults(time.Now())
			options := &imap.AppendOptions{Time: m.ReceivedAt}
			if m.Read {
				options.Flags = []imap.Flag{imap.FlagSeen}
			}
			header := fmt.Sprintf("Message-ID: %s\r\nFrom: %s\r\nSubject: %s\r\n",
				m.MessageID, &mail.Address{Name: m.FromName, Address: m.From}, mime.BEncoding.Encode("utf-8", m.Subject))
			if err := appendMail(client, header, options); err != nil {
				return err
			}
		}
		return nil
	})
}

// DeliverRaw puts a mail with exactly these header lines, each ending in CRLF, in an inbox.
func (d *Dovecot) DeliverRaw(tb testing.TB, mailbox, header string) {
	tb.Helper()
	d.as(tb, mailbox, func(client *imapclient.Client) error { return appendMail(client, header, nil) })
}

func appendMail(client *imapclient.Client, header string, options *imap.AppendOptions) error {
	text := []byte(header + "\r\nHello.\r\n")
	command := client.Append("INBOX", int64(len(text)), options)
	_, writeErr := command.Write(text)
	closeErr := command.Close()
	_, err := command.Wait()
	return errors.Join(writeErr, closeErr, err)
}

// Unread is how many of an inbox's mails are.
func (d *Dovecot) Unread(tb testing.TB, mailbox string) (count int) {
	tb.Helper()
	d.as(tb, mailbox, func(client *imapclient.Client) error {
		status, err := client.Status("INBOX", &imap.StatusOptions{NumUnseen: true}).Wait()
		if err == nil {
			count = int(*status.NumUnseen)
		}
		return err
	})
	return count
}

// MarkRead changes the flag of the mail with that Message-ID.
func (d *Dovecot) MarkRead(tb testing.TB, mailbox, messageID string) {
	tb.Helper()
	d.withMail(tb, mailbox, messageID, func(client *imapclient.Client, uids imap.NumSet) error {
		return client.Store(uids, &imap.StoreFlags{Op: imap.StoreFlagsAdd, Flags: []imap.Flag{imap.FlagSeen}}, nil).Close()
	})
}

// Delete removes the mail.
func (d *Dovecot) Delete(tb testing.TB, mailbox, messageID string) {
	tb.Helper()
	d.withMail(tb, mailbox, messageID, expunge)
}

// MoveOutAndBack removes the mail and adds it again, under another UID.
func (d *Dovecot) MoveOutAndBack(tb testing.TB, mailbox, messageID string) {
	tb.Helper()
	d.withMail(tb, mailbox, messageID, func(client *imapclient.Client, uids imap.NumSet) error {
		_, err := client.Copy(uids, "INBOX").Wait()
		return errors.Join(err, expunge(client, uids))
	})
}

func expunge(client *imapclient.Client, uids imap.NumSet) error {
	err := client.Store(uids, &imap.StoreFlags{Op: imap.StoreFlagsAdd, Flags: []imap.Flag{imap.FlagDeleted}}, nil).Close()
	return errors.Join(err, client.Expunge().Close())
}

// SetUIDValidity voids the inbox's UIDs.
func (d *Dovecot) SetUIDValidity(tb testing.TB, mailbox string, validity uint32) {
	tb.Helper()
	cmd := exec.CommandContext(tb.Context(), "doveadm", "-c", d.configFile(), "mailbox", "update", "-u", mailbox, "--uid-validity", fmt.Sprint(validity), "INBOX")
	if output, err := cmd.CombinedOutput(); err != nil {
		tb.Fatalf("doveadm: %v: %s", err, output)
	}
}

func (d *Dovecot) withMail(tb testing.TB, mailbox, messageID string, work func(*imapclient.Client, imap.NumSet) error) {
	tb.Helper()
	d.as(tb, mailbox, func(client *imapclient.Client) error {
		if _, err := client.Select("INBOX", nil).Wait(); err != nil {
			return err
		}
		found, err := client.UIDSearch(&imap.SearchCriteria{Header: []imap.SearchCriteriaHeaderField{{Key: "Message-ID", Value: messageID}}}, nil).Wait()
		if err != nil {
			return err
		}
		return work(client, found.All)
	})
}

func (d *Dovecot) as(tb testing.TB, mailbox string, work func(*imapclient.Client) error) {
	tb.Helper()
	client, err := imapclient.DialInsecure(d.Addr, nil)
	if err != nil {
		tb.Fatal(err)
	}
	defer client.Close()
	if err = client.Login(mailbox, UserPassword).Wait(); err == nil {
		err = errors.Join(work(client), client.Logout().Wait())
	}
	if err != nil {
		tb.Fatalf("Dovecot, as %s: %v\n%s", mailbox, err, d.Log())
	}
}
