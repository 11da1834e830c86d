package importer

import (
	"slices"
	"strings"

	"github.com/cpvip/cpvip/internal/text"
)

// maxNotifyScript stays well below the kernel's limit for one argument.
const maxNotifyScript = 64 << 10

// hook is a script that ran when some VIPs moved.
type hook struct {
	at      place
	keyword string
	vips    []vip
	// take and release are the commands for cpvip's two events. One may be nil.
	take, release []string
	// userUnknown is set if the files do not say that it ran as root.
	userUnknown bool
}

// convertHooks returns the words of notify: a shell script that runs each event's commands in turn.
func (s *setup) convertHooks(n nodes) []string {
	var take, release strings.Builder
	for _, h := range s.hooks {
		ours := func(v vip) bool { return slices.Contains(n.vips, v.address) || slices.Contains(n.replaced, v.address) }
		if len(h.vips) > 0 && !slices.ContainsFunc(h.vips, ours) {
			s.notes.add(Dropped, h.at, "%s: its VIPs are not imported", h.keyword)
			continue
		}
		onTake, onRelease := shellLine(h.take), shellLine(h.release)
		if take.Len()+release.Len()+len(onTake)+len(onRelease) > maxNotifyScript {
			s.notes.add(Warning, h.at, "%s is left out, because the scripts' lines exceed the limit of %d KiB", h.keyword, maxNotifyScript>>10)
			continue
		}
		take.WriteString(onTake)
		release.WriteString(onRelease)
		s.noteHook(h)
	}
	if take.Len()+release.Len() == 0 {
		return nil
	}
	return []string{"/bin/sh", "-c", "status=0\ncase $CPVIP_EVENT in\ntake)\n" + take.String() + "  ;;\nrelease)\n" + release.String() + "  ;;\nesac\nexit $status\n"}
}

func (s *setup) noteHook(h hook) {
	if h.userUnknown {
		s.notes.addOnce(Warning, h.at, "these scripts now run as root; keepalived ran them as the user keepalived_script if the node has one, "+
			`so check with "id keepalived_script", and then remove them from notify if root must not run them`)
	}
	s.notes.addOnce(Warning, h.at, "the scripts now run in the sandbox of cpvip's unit, where most files are read-only and root has few capabilities; "+
		"they cannot run in the static pod, which has no shell")
	s.notes.addOnce(Changed, h.at, "every node now runs the scripts, one after another, when it takes or releases the VIP; "+
		"nothing runs when a node starts as a standby, and notifyTimeout ends them after 30s")
}

var plainWord = text.Pattern(`^[\w./:,@+-]+$`)

// shellLine quotes a command. With exec, a name such as eval is a program and not the shell's own.
func shellLine(command []string) string {
	if command == nil {
		return ""
	}
	words := slices.Clone(command)
	for i, word := range words {
		if !plainWord().MatchString(word) {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return "  (exec " + strings.Join(words, " ") + ") || status=$?\n"
}
