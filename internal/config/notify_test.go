package config

import (
	"slices"
	"strings"
	"testing"
)

func TestNotifyKeepsItsWordsAsTyped(t *testing.T) {
	for text, want := range map[string][]string{
		`notify: /bin/moved`: {"/bin/moved"},
		`notify: [logger, " a b ", "", null, 010, no, "$HOME"]`: {"logger", " a b ", "", "null", "010", "no", "$HOME"},
		"notify:\n  - ./hooks/moved\n  - -v":                    {"/etc/cpvip/hooks/moved", "-v"},
		`notify: []`:                                            nil,
	} {
		c, err := Parse("/etc/cpvip/cpvip.yaml", []byte(threeLines+text))
		if err != nil || !slices.Equal(c.Notify, want) {
			t.Errorf("%s: %+v, %v", text, c, err)
		}
	}
}

func TestNotifysArgumentsAreNotPublished(t *testing.T) {
	old, next := mustParse(t, threeLines+"notify: [curl, token1]"), mustParse(t, threeLines+"notify: [curl, token2]")
	if changes, _ := Diff(old, next); !slices.Equal(changes.Lines(), []string{"notify: changed"}) || old.Hash() != next.Hash() {
		t.Errorf("the diff is %v, and the hashes are %s and %s", changes, old.Hash(), next.Hash())
	}
}

func TestWrongUseOfNotifyAndFollow(t *testing.T) {
	for text, want := range map[string]string{
		threeLines + "notify: /bin/moved --now":                                   "no shell splits it",
		threeLines + `notify: ["", x]`:                                            "notify[0]: the program's name is empty",
		threeLines + "notify: [curl, {a: b}]":                                     "notify[1]: this is not one word",
		threeLines + "notify: [~/moved]":                                          "are not expanded",
		"peers: [a]\nnotify: [x]":                                                 "there is no vip",
		"services: [{port: 6443, follow: [a], backends: [b]}]":                    "backends is set too",
		"services: [{port: 6443, follow: []}]":                                    "has no backends",
		"services: [{port: 6443, follow: ['a:6443']}]":                            "the apiserver's port",
		"services: [{port: 6443, follow: ['http://a']}]":                          "this is a URL",
		"services: [{port: 6443, follow: [a, 'a:7641']}]":                         "listed twice",
		"vip: 192.0.2.9\nsecretFile: s\nservices: [{port: 1, follow: 192.0.2.9}]": "is the VIP",
	} {
		if _, err := Parse("f", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
