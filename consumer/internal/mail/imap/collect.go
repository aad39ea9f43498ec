package imap

import (
	"io"

	"github.com/emersion/go-imap/v2/imapclient"
)

// collect stands in for the command's Collect, which reads a literal again after the connection
// has failed within it, and so races with the client's own goroutine. On an error, the connection
// must be closed.
func collect(command *imapclient.FetchCommand) ([]*imapclient.FetchMessageBuffer, error) {
	var messages []*imapclient.FetchMessageBuffer
	for data := command.Next(); data != nil; data = command.Next() {
		message := new(imapclient.FetchMessageBuffer)
		for item := data.Next(); item != nil; item = data.Next() {
			switch item := item.(type) {
			case imapclient.FetchItemDataUID:
				message.UID = item.UID
			case imapclient.FetchItemDataFlags:
				message.Flags = item.Flags
			case imapclient.FetchItemDataInternalDate:
				message.InternalDate = item.Time
			case imapclient.FetchItemDataBodySection:
				if item.Literal == nil {
					continue
				}
				header, err := io.ReadAll(item.Literal)
				if err != nil {
					return nil, err
				}
				if int64(len(header)) < item.Literal.Size() {
					return nil, io.ErrUnexpectedEOF
				}
				message.BodySection = []imapclient.FetchBodySectionBuffer{{Bytes: header}}
			}
		}
		messages = append(messages, message)
	}
	return messages, command.Close()
}
