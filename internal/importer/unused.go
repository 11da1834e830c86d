package importer

import (
	"cmp"
	"slices"
	"strings"
)

// explanation is the note for directives that a reader did not use.
type explanation struct {
	level Level
	why   string
	// keywords are separated by commas. One that ends in * is a prefix.
	keywords string
}

func (e explanation) covers(keyword string) bool {
	for candidate := range strings.SplitSeq(e.keywords, ",") {
		prefix, isPrefix := strings.CutSuffix(strings.TrimSpace(candidate), "*")
		if keyword == prefix || isPrefix && strings.HasPrefix(keyword, prefix) {
			return true
		}
	}
	return false
}

// Reasons that several formats share.
const (
	whyIgnored       = "not needed by cpvip"
	whyUnreached     = "no imported port uses it"
	whyScripts       = "cpvip runs no check scripts; it checks the backends itself, and their health does not move the VIP"
	whyAccess        = "cpvip accepts every client; to keep some out, use a firewall"
	whyInclude       = "included files are not read; name them on the command line too"
	whyMail          = "cpvip sends no mail and has no SNMP or D-Bus interface; use its Prometheus metrics and alerts"
	whyConnectionLog = "cpvip does not log each connection unless log.connections is set"
	whyRetries       = "cpvip always tries the next backend when one refuses or is slow to accept, and gives up after 5s"
	whyResolver      = "cpvip looks names up every 5s with the host's resolver, and uses all their addresses"
	whySlowStart     = "cpvip always gives a returning backend a slow start of 30s, except with balance: source"
	whyServerLimit   = "cpvip has no limit or queue for each server; maxConnections limits a whole service"
	whyPassiveChecks = "cpvip takes a backend out by its health check, which it also runs at once when a client's connection fails"
	whyDirect        = "cpvip always connects directly from the node's address to the server's address, for checks too"
	whyMarkedDown    = "cpvip resets the connections of a backend that is dead or frozen, or of an apiserver that has lost etcd, if another backend works; " +
		"after any other failed check they stay open"
)

// noteUnused adds a note for every directive under d that was not used.
func (s *setup) noteUnused(d *directive, explanations []explanation) {
	for _, child := range d.block {
		if child.used {
			s.noteUnused(child, explanations)
		} else {
			s.explain(child.at, keywordOf(child), child.alias, explanations)
		}
	}
}

// keywordLengths counts the words of the keywords that have several. A rule's action is a part of its keyword.
var keywordLengths = map[string]int{
	"option": 2, "timeout": 2, "http-request": 2, "http-check": 2, "tcp-check": 2, "no": 3, "tcp-request": 3, "tcp-response": 3,
}

// keywordOf leaves out the rest of the line, which may hold a password.
func keywordOf(d *directive) string {
	length := max(1, keywordLengths[d.lower(0)])
	if d.lower(1) == "inspect-delay" {
		length = 2
	}
	keyword, _, _ := strings.Cut(strings.Join(d.words[:min(length, len(d.words))], " "), "(")
	return keyword
}

// noteUnusedKeyword is noteUnused for one option on a line.
func (s *setup) noteUnusedKeyword(at place, keyword string, explanations []explanation) {
	s.explain(at, keyword, "", explanations)
}

// explain uses the first explanation that covers the keyword. An unknown
// keyword counts as dropped, because it may have had an effect.
func (s *setup) explain(at place, keyword, alias string, explanations []explanation) {
	keyword = strings.ToLower(keyword)
	note := Note{Level: Dropped, at: at, Message: "cpvip has no such setting", keyword: shorten(cmp.Or(alias, keyword, `""`))}
	if i := slices.IndexFunc(explanations, func(e explanation) bool { return e.covers(keyword) }); i >= 0 {
		note.Level, note.Message = explanations[i].level, explanations[i].why
	}
	s.notes.addUnlessSeen(note, note)
}

// dropSection adds one note for a whole section or block.
func (s *setup) dropSection(d *directive, why string) {
	s.notes.add(Dropped, d.at, "%s: %s", d.title(), why)
	d.markUsed()
}
