// Package setup makes the source and the notifiers that the settings name. It makes no connection.
package setup

import (
	"github.com/duestream/duestream/common/service/mail/mailconfig"
	"github.com/duestream/duestream/consumer/internal/mail"
	"github.com/duestream/duestream/consumer/internal/mail/ews"
	"github.com/duestream/duestream/consumer/internal/mail/graph"
	"github.com/duestream/duestream/consumer/internal/mail/hook"
	"github.com/duestream/duestream/consumer/internal/mail/imap"
	"github.com/duestream/duestream/consumer/internal/mail/wechat"
)

// Source checks the settings, and returns their source.
func Source(config mailconfig.Source) (mail.Source, error) {
	if err := config.Check(); err != nil {
		return nil, err
	}
	switch config.Protocol {
	case mailconfig.EWS:
		return ews.New(config)
	case mailconfig.Graph:
		return graph.New(config)
	}
	return imap.New(config)
}

// Notifiers checks the settings, and returns their notifiers, each under the name of its section.
func Notifiers(config mailconfig.Notify) (map[string]mail.Notifier, error) {
	err := config.Check()
	notifiers := map[string]mail.Notifier{}
	if err == nil && config.Webhook != nil {
		notifiers["webhook"], err = hook.New(*config.Webhook)
	}
	if err == nil && config.WeChat != nil {
		notifiers["wechat"], err = wechat.New(*config.WeChat)
	}
	if err != nil {
		return nil, err
	}
	return notifiers, nil
}
