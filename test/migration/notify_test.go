//go:build programs

package migration

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cpvip/cpvip/internal/config"
	"github.com/cpvip/cpvip/internal/importer"
	"github.com/cpvip/cpvip/test/lab"
)

// notifyLines each get an instance. REC is a program that records its arguments.
var notifyLines = []string{
	`notify REC`,
	`notify "REC first 'and second'" root root`,
	`notify_master "REC \"a b\" '' c" # a "comment`,
	`notify_master 'REC "a b"' root ! a comment`,
	`notify_master REC\ a#b`,
	`notify_master "REC it\\'s \\\\ #a !b"`,
	"notify_master \"REC $(id) `id` $HOME ; >x | * ~\"",
	`notify_master "REC \\x41-\\101\\t\\cA\\q é"`,
	`notify_backup "REC ${WORD} { }"`,
	"notify_master \"REC once\"\n notify_master \"REC twice\"",
}

func TestImportedScriptsGetWhatKeepalivedGaveThem(t *testing.T) {
	keepalived := lab.Program(t, "keepalived", "install keepalived")
	host := lab.New(t).Host("cp1", "192.0.2.11")
	dir := t.TempDir()
	recorder, record := filepath.Join(dir, "rec"), filepath.Join(dir, "record")
	lab.Check(t, os.WriteFile(recorder, []byte("#!/bin/sh\nline=$(printf '[%s]' \"$@\")\nprintf '%s\\n' \"$line\" >>"+record+"\n"), 0o755))
	recorded := func() []string {
		content, _ := os.ReadFile(record) // It is missing until a script has run.
		return slices.Compact(slices.Sorted(strings.Lines(string(content))))
	}

	text := "$WORD=defined\nglobal_defs {\n script_user root\n}\nvrrp_sync_group both {\n group {\n i0\n i1\n }\n notify REC\n}\n"
	for i, line := range notifyLines {
		text += fmt.Sprintf("vrrp_instance i%d {\n interface eth0\n version 3\n advert_int 0.1\n priority 90\n virtual_router_id %d\n"+
			" virtual_ipaddress {\n 192.0.2.%d\n }\n %s\n}\n", i, i+1, 100+i, line)
	}
	text = strings.ReplaceAll(text, "REC", recorder)

	// Another VIP replaces these, which are more than cpvip can hold.
	vip, err := config.ParseVIPPrefix("192.0.2.200")
	lab.Check(t, err)
	options := importer.Options{VIPs: []netip.Prefix{vip}}
	imported, _, err := importer.Import([]importer.File{{Name: "keepalived.conf", Text: text}}, options)
	lab.Check(t, err)
	c, err := config.Parse("", []byte(imported))
	lab.Check(t, err)
	for _, event := range []string{"take", "release"} {
		if result := host.Run(c.Notify, lab.Env("CPVIP_EVENT="+event)); result.Code != 0 {
			t.Fatalf("%s: %+v", event, result)
		}
	}
	ours := recorded()
	// The two instances and the group with a plain notify each record two states.
	if want := len(notifyLines) + 4; len(ours) != want {
		t.Fatalf("got %d different calls, want %d: %q", len(ours), want, ours)
	}
	lab.Check(t, os.Remove(record))

	// Each instance starts as a backup, and then becomes the master.
	host.Start([]string{keepalived, "--dont-fork", "--log-console", "--no-syslog", "--vrrp", "--use-file", host.WriteFile("/etc/keepalived/keepalived.conf", text)})
	defer func() {
		if theirs := recorded(); !slices.Equal(ours, theirs) {
			t.Errorf("the imported notify ran\n%s\nand keepalived ran\n%s", ours, theirs)
		}
	}()
	lab.Eventually(t, "keepalived has run as many scripts", func() bool { return len(recorded()) >= len(ours) })
}
