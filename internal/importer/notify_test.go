package importer

import (
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const (
	scriptUser   = "global_defs {\n script_user %s\n}\n"
	withScripts  = "vrrp_instance a {\n virtual_ipaddress { 192.0.2.100 }\n %s\n}\n"
	groupScripts = "vrrp_sync_group g {\n group { a }\n %s\n}\n"
)

// runNotify imports a source in which REC is a program that records its
// arguments. It runs the result as the daemon would, and returns the record.
func runNotify(t *testing.T, source, event string) (string, error) {
	t.Helper()
	dir := t.TempDir()
	recorder := filepath.Join(dir, "rec")
	if err := os.WriteFile(recorder, []byte("#!/bin/sh\nprintf '[%s]' \"$@\"\nprintf ';'\n[ \"$1\" != fail ]\n"), 0o755); err != nil {
		t.Fatal(err)
	}
	words := importConfig(t, []File{{"f", strings.ReplaceAll(source, "REC", recorder)}}, Options{}).Notify
	if len(words) == 0 {
		t.Fatalf("no notify in:\n%s", result(t, []File{{"f", source}}, Options{}))
	}
	cmd := exec.CommandContext(t.Context(), words[0], words[1:]...)
	cmd.Dir, cmd.Env = dir, []string{"CPVIP_EVENT=" + event, "PATH=" + os.Getenv("PATH")}
	record, err := cmd.Output()
	if files, _ := os.ReadDir(dir); len(files) != 1 {
		t.Errorf("text from the source ran as a command, and left %v", files)
	}
	return string(record), err
}

func TestEachEventRunsItsScripts(t *testing.T) {
	in := func(lines ...string) string { return fmt.Sprintf(withScripts, strings.Join(lines, "\n")) }
	for name, c := range map[string]struct{ source, take, release string }{
		"one for each state": {in(`notify_stop "REC s"`, `notify_fault "REC f"`, `notify_backup "REC b"`, `notify_master "REC m"`), "[m];", "[b];"},
		"only master":        {in(`notify_master "REC m"`), "[m];", ""},
		"no backup":          {in(`notify_stop "REC s"`, `notify_fault "REC f"`), "", "[f];"},
		"only stop":          {in(`notify_stop "REC s"`), "", "[s];"},
		"generic":            {in(`notify REC`), "[INSTANCE][a][MASTER][100];", "[INSTANCE][a][BACKUP][100];"},
		"generic comes last": {in(`notify "REC x"`, `notify_master "REC m"`, "priority 90"), "[m];[x][INSTANCE][a][MASTER][90];", "[x][INSTANCE][a][BACKUP][90];"},
		"the first counts":   {in(`notify_master "REC 1"`, `notify_master "REC 2"`), "[1];", ""},
		"group":              {fmt.Sprintf(groupScripts, "notify REC") + in(`notify_master "REC m"`), "[m];[GROUP][g][MASTER][0];", "[GROUP][g][BACKUP][0];"},
		"old group syntax":   {"vrrp_sync_group g {\n a\n notify_backup \"REC b\"\n}\n" + in(), "", "[b];"},
		"on one line":        {`vrrp_instance a { virtual_ipaddress { 192.0.2.100 } notify_master "REC m" }`, "[m];", ""},
		"a variable":         {"$WHAT=m\n" + in(`notify_master "REC ${WHAT}"`), "[m];", ""},
		"an awkward name":    {strings.Replace(in("notify REC"), " a ", " a';>x' ", 1), "[INSTANCE][a';>x'][MASTER][100];", "[INSTANCE][a';>x'][BACKUP][100];"},
		"only root's":        {fmt.Sprintf(scriptUser, "nobody") + in(`notify_master "REC m" root`, `notify_backup "REC b"`, `notify_fault "REC f" root`), "[m];", ""},
	} {
		for event, want := range map[string]string{"take": c.take, "release": c.release} {
			if got, err := runNotify(t, c.source, event); got != want || err != nil {
				t.Errorf("%s, %s: got %q and %v, want %q", name, event, got, err, want)
			}
		}
	}
}

// test/migration compares such lines with what the real keepalived runs.
func TestAScriptGetsItsArgumentsAsText(t *testing.T) {
	for line, want := range map[string]string{
		`"REC 'a b' c"`:                       `[a b][c]`,
		`"REC \"a b\" '' c" # a "comment`:     `[a b][][c]`,
		`'REC "a b"' root root ! a comment`:   `[a b]`,
		`REC\ a#b`:                            `[a]`,
		`"REC it\\'s \\\\ #a !b"`:             `[it's][\][#a][!b]`,
		`"REC \" } \" {"`:                     `[ } ][{]`,
		"\"REC $(>x) `>x` $HOME ; >x | * ~\"": "[$(>x)][`>x`][$HOME][;][>x][|][*][~]",
		`"REC \\';>x;\\'"`:                    `[';>x;']`,
		`"REC 'a\n>x' \\x41\\101\\t\\cA é"`:   "[a\n>x][AA\t\x01][é]",
		`"REC 'a\\xe2\\x80\\xa8'"`:            "[a\u2028]",
	} {
		source := fmt.Sprintf(withScripts, "notify_master "+line+"\n notify_backup "+line)
		for _, event := range []string{"take", "release"} {
			if got, err := runNotify(t, source, event); got != want+";" || err != nil {
				t.Errorf("%s, %s: got %q and %v, want %q", line, event, got, err, want)
			}
		}
	}
}

func TestAScriptThatFailsFailsNotifyAndStopsNoOther(t *testing.T) {
	// eval is not a program, and the shell must not take it for its own.
	for first, want := range map[string]string{"REC fail": "[fail];", "eval >x": ""} {
		got, err := runNotify(t, fmt.Sprintf(withScripts, `notify_master "`+first+`"`+"\n notify REC"), "take")
		if want += "[INSTANCE][a][MASTER][100];"; got != want || err == nil {
			t.Errorf("%s: got %q and %v, want %q and a failure", first, got, err, want)
		}
	}
}

func TestWhatAScriptLosesIsListed(t *testing.T) {
	const imported, leftOut, otherUser, maybeOtherUser = "notify:\n", "!notify:\n", "left out, because it ran as another user", "keepalived_script"
	in := func(lines string) string { return fmt.Sprintf(withScripts, lines) }
	as := func(user string) string { return fmt.Sprintf(scriptUser, user) }
	checkOutcomes(t, Options{}, map[string]outcome{
		"no script":             expect(as("nobody")+in(""), leftOut, "!notifyTimeout", "!"+otherUser),
		"no user":               expect(in("notify /a"), imported, "f:3: warning: these scripts now run as root", maybeOtherUser, "sandbox", "no shell", "notifyTimeout"),
		"root":                  expect(in("notify /a root"), imported, "!"+maybeOtherUser),
		"a user":                expect(in("notify /a nobody"), leftOut, otherUser),
		"a group":               expect(in("notify /a root adm"), leftOut, otherUser),
		"an argument as a user": expect(in("notify /a hunter2"), leftOut, "quotes", "!hunter2"),
		"script_user root":      expect(as("root")+in("notify /a"), imported, "!"+maybeOtherUser),
		"script_user":           expect(in("notify /a")+as("nobody"), leftOut, otherUser),
		"script_user's group":   expect(as("root adm")+in("notify /a"), leftOut, otherUser),
		"script_user elsewhere": expect(as("root")+in("notify /a")+nextFile+as("nobody"), leftOut, otherUser),
		"root on another node":  expect(in("notify /a")+nextFile+as("root"), imported, maybeOtherUser),
		"a user on one node":    expect(in("notify /a root")+nextFile+in("notify /a nobody"), imported, "g:3: warning: notify is left out"),

		"fault beside backup": expect(in("notify_backup /a\n notify_fault /b"), "f:4: warning: notify_fault is left out", "!exec /b"),
		"the same for both":   expect(in("notify_backup /a\n notify_fault /a"), "!notify_fault"),
		"stop alone":          expect(in("notify_stop /a"), "f:3: warning: notify_stop now runs whenever"),
		"generic":             expect(in("notify /a"), "never FAULT or STOP"),
		"twice":               expect(in("notify /a\n notify /b"), "f:4: warning", "!exec /b"),
		"another keyword":     expect(in("notify_deleted /a"), leftOut, "warning: notify_deleted"),
		"nodes differ":        expect(in("notify /a")+nextFile+in("notify /b"), "g:3: warning: notify is left out, because all nodes share one config", "!exec /b"),
		"priorities differ":   expect(in("notify /a\n priority 90")+nextFile+in("notify /a"), "MASTER 90", "!left out"),
		"shell syntax":        expect(in(`notify "/a hunter2 >/b"`), imported, "no shell reads"),
		"an open quote":       expect(in(`notify "/a 'hunter2"`), leftOut, "quote is not closed", "!hunter2"),
		"no program":          expect(in("notify\n notify_master \"''\"\n notify_backup -c"), leftOut, "f:3: warning", "f:4: warning", "f:5: warning"),
		"not text":            expect(in(`notify "/a \\xff"`+"\n"+`notify_master "/a \\0"`), leftOut, "f:3: warning", "f:4: warning"),
		"a no-break space":    expect(in(`notify "/a \\xc2\\xa0"`), leftOut, "f:3: warning"),
		"a placeholder":       expect(in(`notify "/a ${_INSTANCE}"`+"\n notify_master {{ script }}"), leftOut, "f:3: warning", "f:4: warning"),
		"too long":            expect(in("notify /"+strings.Repeat("a", maxNotifyScript)), leftOut, "limit"),
	})
}

func TestTheScriptsOfAnotherVIPAreLeftOut(t *testing.T) {
	other := strings.NewReplacer(" a ", " b ", ".100", ".101").Replace(fmt.Sprintf(groupScripts, "notify /other") + fmt.Sprintf(withScripts, "notify /other"))
	source := fmt.Sprintf(withScripts, "notify /own") + other
	for vip, want := range map[string][]string{
		"192.0.2.100": {"/own", "!/other", "VIPs are not imported"},
		"192.0.2.101": {"!/own", "/other GROUP", "/other INSTANCE"},
		"192.0.2.200": {"/own", "/other"},
	} {
		checkOutcomes(t, Options{VIPs: []netip.Prefix{singleAddress(vip)}}, map[string]outcome{vip: expect(source, want...)})
	}
}

func TestNoNoteRepeatsAScriptsArguments(t *testing.T) {
	_, notes, err := Import([]File{{"f", fmt.Sprintf(withScripts, "notify \"/a hunter2 >b\"\n notify_backup /a\n notify_stop \"/b hunter2\"")}}, Options{})
	if err != nil || slices.ContainsFunc(notes, func(n Note) bool { return strings.Contains(n.Message, "hunter2") }) {
		t.Error(err, notes)
	}
}
