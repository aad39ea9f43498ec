package mailtest

import (
	"cmp"
	"fmt"
	"html"
	"net/http"
	"strings"
	"time"
)

func writeSOAP(w http.ResponseWriter, status int, body string) {
	w.Header().Set("Content-Type", "text/xml; charset=utf-8")
	w.WriteHeader(status)
	fmt.Fprintf(w, `<?xml version="1.0" encoding="utf-8"?><s:Envelope xmlns:s=%q xmlns:m=%q xmlns:t=%q xmlns:e=%q><s:Body>%s</s:Body></s:Envelope>`,
		soapSpace, messagesSpace, typesSpace, errorsSpace, body)
}

func tag(name, content string) string { return "<" + name + ">" + content + "</" + name + ">" }

func syncResponse(class, content string) string {
	return tag("m:SyncFolderItemsResponse", tag("m:ResponseMessages",
		`<m:SyncFolderItemsResponseMessage ResponseClass="`+class+`">`+content+"</m:SyncFolderItemsResponseMessage>"))
}

func writeEWSError(w http.ResponseWriter, fault Fault) {
	if fault.Code == "" {
		fault.setRetryAfter(w)
		w.WriteHeader(fault.Status)
		return
	}
	var values string
	if fault.InnerCode != "" {
		values = `<t:Value Name="InnerErrorResponseCode">` + fault.InnerCode + "</t:Value>"
	}
	if fault.BackOff > 0 {
		values += fmt.Sprintf(`<t:Value Name="BackOffMilliseconds">%d</t:Value>`, fault.BackOff.Milliseconds())
	}
	const text = "The request failed."
	if status := cmp.Or(fault.Status, http.StatusOK); status != http.StatusOK {
		writeSOAP(w, status, tag("s:Fault", tag("faultcode", "t:"+fault.Code)+tag("faultstring", text)+
			tag("detail", tag("e:ResponseCode", fault.Code)+tag("e:Message", text)+tag("t:MessageXml", values))))
		return
	}
	// Like Exchange's, this error also reads as the last page of an empty state.
	writeSOAP(w, http.StatusOK, syncResponse("Error", tag("m:MessageText", text)+tag("m:ResponseCode", fault.Code)+
		tag("m:MessageXml", values)+"<m:SyncState/>"+tag("m:IncludesLastItemInRange", "true")))
}

func writeEWSPage(w http.ResponseWriter, p page, properties []string) {
	var changes strings.Builder
	for _, c := range p.changes {
		id := `<t:ItemId Id="` + c.id + `" ChangeKey="CQAAAA=="/>`
		switch c.kind {
		case created:
			changes.WriteString(tag("t:Create", tag("t:"+c.Kind, id+ewsProperties(c.Message, properties))))
		case updated:
			changes.WriteString(tag("t:Update", tag("t:"+c.Kind, id+ewsProperties(c.Message, properties))))
		case markedRead:
			changes.WriteString(tag("t:ReadFlagChange", id+tag("t:IsRead", "true")))
		case deleted:
			changes.WriteString(tag("t:Delete", id))
		}
	}
	writeSOAP(w, http.StatusOK, syncResponse("Success", tag("m:ResponseCode", "NoError")+tag("m:SyncState", p.token)+
		tag("m:IncludesLastItemInRange", fmt.Sprint(p.last))+tag("m:Changes", changes.String())))
}

func ewsProperties(m Message, properties []string) string {
	var out strings.Builder
	for _, property := range properties {
		switch property {
		case "item:Subject":
			out.WriteString(tag("t:Subject", escapeLikeExchange(m.Subject)))
		case "item:DateTimeReceived":
			out.WriteString(tag("t:DateTimeReceived", m.ReceivedAt.Format(time.RFC3339)))
		case "message:From":
			out.WriteString(tag("t:From", tag("t:Mailbox", tag("t:Name", escapeLikeExchange(m.FromName))+tag("t:EmailAddress", escapeLikeExchange(m.From)))))
		case "message:InternetMessageId":
			out.WriteString(tag("t:InternetMessageId", escapeLikeExchange(m.MessageID)))
		case "message:IsRead":
			out.WriteString(tag("t:IsRead", fmt.Sprint(m.Read)))
		}
	}
	return out.String()
}

// escapeLikeExchange writes references to control characters, although XML 1.0 forbids them.
func escapeLikeExchange(text string) string {
	var out strings.Builder
	for _, r := range html.EscapeString(text) {
		if r < ' ' {
			fmt.Fprintf(&out, "&#x%X;", r)
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}
