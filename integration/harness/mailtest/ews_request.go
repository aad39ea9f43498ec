package mailtest

import (
	"encoding/xml"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	soapSpace     = "http://schemas.xmlsoap.org/soap/envelope/"
	messagesSpace = "http://schemas.microsoft.com/exchange/services/2006/messages"
	typesSpace    = "http://schemas.microsoft.com/exchange/services/2006/types"
	errorsSpace   = "http://schemas.microsoft.com/exchange/services/2006/errors"
)

var (
	prefixes = map[string]string{soapSpace: "s:", messagesSpace: "m:", typesSpace: "t:"}
	// syncSchema is the order of the operation's children.
	syncSchema = regexp.MustCompile(`^m:ItemShape m:SyncFolderId (m:SyncState )?(m:Ignore )?m:MaxChangesReturned (m:SyncScope )?$`)
)

type element struct {
	XMLName    xml.Name
	Attributes []xml.Attr `xml:",any,attr"`
	Text       string     `xml:",chardata"`
	Children   []element  `xml:",any"`
}

func (e element) name() string { return prefixes[e.XMLName.Space] + e.XMLName.Local }

// find returns the zero element if the path leads nowhere.
func (e element) find(path string) element {
	for name := range strings.SplitSeq(path, "/") {
		i := slices.IndexFunc(e.Children, func(child element) bool { return child.name() == name })
		if i < 0 {
			return element{}
		}
		e = e.Children[i]
	}
	return e
}

func (e element) attribute(name string) string {
	for _, attribute := range e.Attributes {
		if attribute.Name.Local == name {
			return attribute.Value
		}
	}
	return ""
}

type syncRequest struct {
	impersonated, folderOwner, state string
	size                             int
	properties                       []string
}

// readSyncRequest returns the error code for a request that Exchange would refuse.
func readSyncRequest(body io.Reader) (request syncRequest, code string) {
	var root element
	if xml.NewDecoder(body).Decode(&root) != nil || root.name() != "s:Envelope" {
		return request, "ErrorSchemaValidation"
	}
	operation := root.find("s:Body/m:SyncFolderItems")
	var order strings.Builder
	for _, child := range operation.Children {
		order.WriteString(child.name() + " ")
	}
	folder := operation.find("m:SyncFolderId/t:DistinguishedFolderId")
	request.impersonated = root.find("s:Header/t:ExchangeImpersonation/t:ConnectingSID/t:PrimarySmtpAddress").Text
	request.folderOwner = folder.find("t:Mailbox/t:EmailAddress").Text
	request.state = operation.find("m:SyncState").Text
	request.size, _ = strconv.Atoi(operation.find("m:MaxChangesReturned").Text) // 0 is refused below.
	for _, property := range operation.find("m:ItemShape/t:AdditionalProperties").Children {
		request.properties = append(request.properties, property.attribute("FieldURI"))
	}
	switch version := root.find("s:Header/t:RequestServerVersion").attribute("Version"); {
	case version != "Exchange2013" && version != "Exchange2010_SP2":
		return request, "ErrorInvalidServerVersion"
	case !syncSchema.MatchString(order.String()) || request.size < 1 || request.size > 512 || operation.find("m:ItemShape/t:BaseShape").Text != "IdOnly":
		return request, "ErrorSchemaValidation"
	case folder.attribute("Id") != "inbox":
		return request, "ErrorSyncFolderNotFound"
	}
	return request, ""
}
