package ews

import (
	"fmt"
	"html"

	"github.com/duestream/duestream/consumer/internal/mail/delta"
)

// The schema fixes the order of the elements. Even the first listing asks for the properties:
// with bare IDs, a mail that arrives during it could not be told from the old ones.
const syncTemplate = `<?xml version="1.0" encoding="utf-8"?>
<s:Envelope xmlns:s="http://schemas.xmlsoap.org/soap/envelope/"
 xmlns:m="http://schemas.microsoft.com/exchange/services/2006/messages"
 xmlns:t="http://schemas.microsoft.com/exchange/services/2006/types">
<s:Header><t:RequestServerVersion Version="%s"/>%s</s:Header>
<s:Body><m:SyncFolderItems>
<m:ItemShape><t:BaseShape>IdOnly</t:BaseShape><t:AdditionalProperties>
<t:FieldURI FieldURI="item:Subject"/>
<t:FieldURI FieldURI="item:DateTimeReceived"/>
<t:FieldURI FieldURI="message:From"/>
<t:FieldURI FieldURI="message:InternetMessageId"/>
<t:FieldURI FieldURI="message:IsRead"/>
</t:AdditionalProperties></m:ItemShape>
<m:SyncFolderId><t:DistinguishedFolderId Id="inbox">%s</t:DistinguishedFolderId></m:SyncFolderId>
%s<m:MaxChangesReturned>%d</m:MaxChangesReturned>
<m:SyncScope>NormalItems</m:SyncScope>
</m:SyncFolderItems></s:Body>
</s:Envelope>`

func syncRequest(version, mailbox string, impersonate bool, query delta.Query) []byte {
	var impersonation, folderOwner, state string
	mailbox = html.EscapeString(mailbox)
	if impersonate {
		impersonation = "<t:ExchangeImpersonation><t:ConnectingSID><t:PrimarySmtpAddress>" + mailbox +
			"</t:PrimarySmtpAddress></t:ConnectingSID></t:ExchangeImpersonation>"
	} else {
		// Else a login that is not the mailbox's owner would be shown its own inbox.
		folderOwner = "<t:Mailbox><t:EmailAddress>" + mailbox + "</t:EmailAddress></t:Mailbox>"
	}
	if query.Cursor != "" {
		state = "<m:SyncState>" + html.EscapeString(query.Cursor) + "</m:SyncState>"
	}
	return fmt.Appendf(nil, syncTemplate, html.EscapeString(version), impersonation, folderOwner, state, query.Size)
}
