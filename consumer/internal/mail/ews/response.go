package ews

import (
	"cmp"
	"encoding/xml"
	"errors"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/duestream/duestream/consumer/internal/mail"
	"github.com/duestream/duestream/consumer/internal/mail/delta"
	"github.com/duestream/duestream/consumer/internal/mail/remote"
)

type envelope struct {
	Fault *struct {
		Text   string `xml:"faultstring"`
		Code   string `xml:"detail>ResponseCode"`
		Values values `xml:"detail>MessageXml>Value"`
	} `xml:"Body>Fault"`
	Response *response `xml:"Body>SyncFolderItemsResponse>ResponseMessages>SyncFolderItemsResponseMessage"`
}

type response struct {
	Class   string `xml:"ResponseClass,attr"`
	Code    string `xml:"ResponseCode"`
	Text    string `xml:"MessageText"`
	Values  values `xml:"MessageXml>Value"`
	State   string `xml:"SyncState"`
	Last    bool   `xml:"IncludesLastItemInRange"`
	Changes struct {
		All []struct {
			XMLName xml.Name
			Item    item `xml:",any"`
		} `xml:",any"`
	}
}

type item struct {
	XMLName xml.Name
	ID      struct {
		Value string `xml:"Id,attr"`
	} `xml:"ItemId"`
	Subject     string
	Received    string `xml:"DateTimeReceived"`
	MessageID   string `xml:"InternetMessageId"`
	IsRead      bool
	FromName    string `xml:"From>Mailbox>Name"`
	FromAddress string `xml:"From>Mailbox>EmailAddress"`
}

// notMail is what can be filed in an inbox, but is never delivered to one.
var notMail = []string{"CalendarItem", "Contact", "DistributionList", "Task"}

// illegalCharacter matches what Exchange copies from a subject although XML 1.0 forbids it. Left in,
// one such mail would stop its mailbox for good.
var illegalCharacter = regexp.MustCompile(`(?i)&#x0*(1?[0-9a-f]|fff[ef]);|&#0*([12]?[0-9]|3[01]|6553[45]);|[\x00-\x08\x0b\x0c\x0e-\x1f\x{fffe}\x{ffff}]`)

func decode(body []byte) (envelope, error) {
	var strict, mended envelope
	if xml.Unmarshal(body, &strict) == nil {
		return strict, nil
	}
	err := xml.Unmarshal([]byte(illegalCharacter.ReplaceAllString(strings.ToValidUTF8(string(body), "\uFFFD"), " ")), &mended)
	return mended, err
}

func readPage(answer remote.Answer) (delta.Page, error) {
	e, err := decode(answer.Body)
	r := e.Response
	switch {
	case err == nil && e.Fault != nil:
		return delta.Page{}, refusal(answer, cmp.Or(e.Fault.Code, "a SOAP fault"), e.Fault.Text, e.Fault.Values)
	case err != nil || r == nil || answer.Status != http.StatusOK:
		return delta.Page{}, httpRefusal(answer)
	// This comes first, because an error can look like the last page of an empty state.
	case r.Class == "Error" || r.Code != "NoError":
		return delta.Page{}, refusal(answer, r.Code, r.Text, r.Values)
	case r.State == "":
		return delta.Page{}, errors.New("the Exchange server gave no SyncState: if this lasts, check its logs")
	}

	page := delta.Page{Cursor: r.State, Entries: len(r.Changes.All), Listing: mail.Listing{ServerTime: answer.ServerTime(), Last: r.Last}}
	for _, change := range r.Changes.All {
		it := change.Item
		received, err := time.Parse(time.RFC3339, it.Received)
		if change.XMLName.Local != "Create" || slices.Contains(notMail, it.XMLName.Local) || err != nil {
			continue
		}
		if strings.HasPrefix(it.FromAddress, "/") {
			it.FromAddress = "" // A colleague can come as a directory path, which tells less than the name.
		}
		page.Items = append(page.Items, mail.Item{ID: it.ID.Value, Read: it.IsRead, Mail: mail.Mail{
			MessageID: it.MessageID, From: it.FromAddress, FromName: it.FromName, Subject: it.Subject, ReceivedAt: received,
		}})
	}
	return page, nil
}
