package store

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func FuzzDecodeSimpleAgreesWithEncodingJSON(f *testing.F) {
	for _, seed := range []string{
		`{"nonce":"abcdefgh"}`, `{"id":"0-1-0-a","due":1766638674000,"key":"订单:1","kind":""}`, `{"id":"a,b","due":1}`,
		`{"id":"a","due":-1}`, `{"nonce":'a'}`, `{"nonce":"a","nonce":"b"}`, `{"id":"\u0041","due":1}`, `{}`, `{"due":}`,
		`{"nonce":"a","headers":{"a":"1,}","b":""},"error":"x: y","spent":2,"since":3}`, `{"nonce":"a","headers":{}}`, `{,"nonce":"a"}`, `{"nonce":"a"}}`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var quick, full Envelope
		if !quick.decodeSimple(text) {
			return
		}
		// It may accept raw control characters in a string, as Lua's decoder does too.
		if err := json.Unmarshal([]byte(text), &full); err != nil && !slices.ContainsFunc([]byte(text), func(b byte) bool { return b < ' ' }) {
			t.Fatalf("accepted %q: %v", text, err)
		} else if diff := cmp.Diff(full, quick); err == nil && diff != "" {
			t.Fatalf("%q: %s", text, diff)
		}
	})
}

func FuzzFieldsAgreeWithEncodingJSON(f *testing.F) {
	for _, seed := range []string{"", "order-42", "订单 <1>\u2028", `a"b`, `a\b`, "a\nb"} {
		f.Add(seed, "kind")
	}
	f.Fuzz(func(t *testing.T, key, kind string) {
		want, got := Envelope{Properties: Properties{Nonce: "n", Due: 1, Key: strings.ToValidUTF8(key, ""), Kind: strings.ToValidUTF8(kind, "")}}, Envelope{}
		if err := json.Unmarshal([]byte(want.encode()), &got); err != nil || !cmp.Equal(got, want) {
			t.Fatalf("%s is %+v: %v", want.encode(), got, err)
		}
	})
}

func FuzzParseEntriesNeverPanics(f *testing.F) {
	f.Add([]byte("*1\r\n*2\r\n$1\r\ns\r\n*1\r\n*2\r\n$3\r\n1-0\r\n*2\r\n$4\r\nbody\r\n$1\r\nx\r\n"))
	f.Add([]byte("%1\r\n$1\r\ns\r\n*1\r\n*2\r\n$3\r\n1-0\r\n*4\r\n$4\r\n_due\r\n$28\r\n{\"nonce\":\"a\",\"foreign\":true}\r\n$4\r\nbody\r\n$3\r\n9:x\r\n"))
	shard := New(nil, "due", 0, nil).newShard("q", 0, anyRevision)
	f.Fuzz(func(t *testing.T, reply []byte) {
		entries, err := shard.parseEntries(append([]byte("*"), reply[min(1, len(reply)):]...))
		if err == nil && slices.ContainsFunc(entries, func(entry Entry) bool { return entry.ID == "" }) {
			t.Fatalf("an entry of %q has no ID", reply)
		}
	})
}

func TestCompareEntriesOrdersByNumber(t *testing.T) {
	want := []string{"9-0", "9-9", "9-10", "10-0", "11-0", "11-18446744073709551615", "100-1"}
	got := slices.Clone(want)
	slices.Reverse(got)
	if slices.SortFunc(got, CompareEntries); !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}
