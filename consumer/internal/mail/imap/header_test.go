package imap

import (
	"testing"

	"github.com/duestream/duestream/consumer/internal/mail"
)

func TestReadHeader(t *testing.T) {
	for raw, want := range map[string]mail.Mail{
		"Subject: =?gb2312?B?1uzpRrv5?=":                           {Subject: "朱镕基"},
		"Subject: =?GBK?B?1uzp?=\r\n =?gbk?B?Rrv5?=":               {Subject: "朱镕基"},
		"Subject: Re: =?utf-8?q?=E6=9C?= =?utf-8?b?sQ?= and so":    {Subject: "Re: 朱 and so"},
		"Subject: =?iso-8859-1*fr?Q?caf=E9_?= =?big5?B?pKSk5Q==?=": {Subject: "café 中文"},
		"Subject: =?no-such?Q?plain?= =?utf-8?B?!!?=":              {Subject: "plain =?utf-8?B?!!?="},
		"Subject: \xd6\xec\xe9\x46\xbb\xf9":                        {Subject: "朱镕基"},
		"Subject: kept\r\nMessage-ID: <1@x>\r\nFro":                {Subject: "kept", MessageID: "<1@x>"},
		`From: "=?gb2312?B?1uzpRrv5?=" <zhu@example.com>`:          {FromName: "朱镕基", From: "zhu@example.com"},
		`From: "Li, \"Lei\" <boss@x>" <li@example.com>`:            {FromName: `Li, "Lei" <boss@x>`, From: "li@example.com"},
		"From: li@example.com (Li)":                                {FromName: "Li", From: "li@example.com"},
		"From: Mail Delivery System":                               {FromName: "Mail Delivery System"},
		"":                                                         {},
	} {
		if got := readHeader([]byte(raw)); got != want {
			t.Errorf("%q: got %+v, want %+v", raw, got, want)
		}
	}
}
