package importer

import (
	"errors"
	"slices"
	"strconv"

	"github.com/cpvip/cpvip/internal/text"
)

var (
	scriptPlaceholder = text.Pattern(placeholder)
	shellOperator     = text.Pattern(`^(\d?[<>]|[|&;])|;$`)
)

// scriptReader reads the notify lines of instances and sync groups.
// No note quotes a line's words, since one may be a password.
type scriptReader struct {
	*setup
	// users are the script_user lines of all files.
	users []*directive
	// first has the first line for each block and keyword. A later one is from another node's file.
	first map[[3]string]*directive
}

func newScriptReader(s *setup, globals []*directive) *scriptReader {
	r := &scriptReader{setup: s, first: map[[3]string]*directive{}}
	for _, block := range globals {
		r.users = append(r.users, block.find("script_user")...)
	}
	return r
}

// read adds the scripts of a block that holds vips, in the order in which keepalived starts them.
func (r *scriptReader) read(block *directive, kind string, priority int, vips []vip) {
	add := func(d *directive, take, release []string) {
		r.hooks = append(r.hooks, hook{at: d.at, keyword: d.lower(0), vips: vips, take: take, release: release, userUnknown: r.userUnknown(d)})
	}
	master := r.line(block, "notify_master")
	if command := r.command(block, master); command != nil {
		add(master, command, nil)
	}

	// cpvip has one event for these three states.
	var release *directive
	for _, keyword := range []string{"notify_backup", "notify_fault", "notify_stop"} {
		switch d := r.line(block, keyword); {
		case d == nil:
		case release == nil:
			release = d
		case d.script != release.script:
			r.notes.add(Warning, d.at, "%s is left out, because cpvip does not say why it released the VIP; only %s counts for that", keyword, release.lower(0))
		}
	}
	if command := r.command(block, release); command != nil {
		add(release, nil, command)
		if !release.is("notify_backup") {
			r.notes.add(Warning, release.at, "%s now runs whenever the node releases the VIP, also in a planned handover, and never on a standby", release.lower(0))
		}
	}

	generic := r.line(block, "notify")
	if command := r.command(block, generic); command != nil {
		in := func(state string) []string {
			return slices.Concat(command, []string{kind, block.word(1), state, strconv.Itoa(priority)})
		}
		add(generic, in("MASTER"), in("BACKUP"))
		r.notes.add(Changed, generic.at, "notify gets the state MASTER or BACKUP, and never FAULT or STOP; its priority is %d on every node", priority)
	}
}

// line returns a block's first line with a keyword, which is the one that keepalived uses.
func (r *scriptReader) line(block *directive, keyword string) *directive {
	lines := block.take(keyword)
	if len(lines) == 0 {
		return nil
	}
	for _, d := range lines[1:] {
		// Lines for different nodes (@) look like this too, and those did run.
		if d.script != lines[0].script {
			r.notes.add(Warning, d.at, "%s is left out, because only the first one in a block counts", keyword)
		}
	}
	return lines[0]
}

// command returns the words that a line runs, or nil if it is not to be imported.
func (r *scriptReader) command(block, d *directive) []string {
	if d == nil {
		return nil
	}
	key := [3]string{block.lower(0), block.word(1), d.lower(0)}
	if first := r.first[key]; first != nil {
		if first.script != d.script {
			r.notes.add(Warning, d.at, "%s is left out, because all nodes share one config, and only the line at %s counts; whatever cpvip runs, it runs as root", d.lower(0), first.at)
		}
		return nil
	}
	r.first[key] = d

	command, user, err := parseScript(d.script)
	if err == nil {
		err = r.checkUser(user)
	}
	if err != nil {
		r.notes.add(Warning, d.at, "%s is left out, because %v", d.lower(0), err)
		return nil
	}
	if slices.ContainsFunc(command, shellOperator().MatchString) {
		r.notes.add(Warning, d.at, "%s: no shell reads this line, so a sign such as > or | is only an argument; if you meant it for a shell, move the line into a script", d.lower(0))
	}
	return command
}

func parseScript(line string) (command, user []string, _ error) {
	if scriptPlaceholder().MatchString(line) {
		return nil, nil, errors.New("it has a variable or a placeholder; replace that with its value")
	}
	words, err := splitScript(line)
	if len(words) > 0 {
		user = words[1:]
		command, err = splitScript(words[0])
	}
	switch {
	case err != nil:
	case len(command) == 0 || command[0] == "" || command[0][0] == '-':
		err = errors.New("it names no program")
	case slices.ContainsFunc(command, changedByReading):
		err = errors.New("it has an escape for a character that a config cannot hold")
	}
	return command, user, err
}

// changedByReading reports whether a word would not come back from the config file as it is.
func changedByReading(word string) bool {
	quoted := "'" + word + "'"
	decoded, err := text.Decode([]byte(quoted))
	return err != nil || string(decoded) != quoted || text.HasStrayByte(word)
}

// checkUser refuses a script that did not run as root, since cpvip would give it more rights than it had.
func (r *scriptReader) checkUser(user []string) error {
	const why = "it ran as another user or group, and cpvip would run it as root"
	notRoot := func(name string) bool { return name != "root" }
	if slices.ContainsFunc(user, notRoot) {
		return errors.New(why + "; the words after the program name a user and a group, unless they share its quotes")
	}
	for _, d := range r.users {
		if len(user) == 0 && slices.ContainsFunc(d.from(1), notRoot) {
			return errors.New(why + "; script_user is set at " + d.at.String())
		}
	}
	return nil
}

// userUnknown reports whether only the host's list of users says who ran a script.
func (r *scriptReader) userUnknown(d *directive) bool {
	_, user, _ := parseScript(d.script)
	return len(user) == 0 && !slices.ContainsFunc(r.users, func(u *directive) bool { return u.at.file == d.at.file && u.word(1) != "" })
}
