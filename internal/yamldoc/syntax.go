package yamldoc

import (
	"bytes"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"

	"github.com/cpvip/cpvip/internal/text"
)

var libraryError = text.Pattern(`(?s)^yaml: (?:line (\d+): )?(.*)`)

// typos are the usual reasons for a syntax error, as they look on its line.
var typos = []struct {
	pattern    func() *regexp.Regexp
	cause, fix string
}{
	{text.Pattern(`^[^#]*\x{FFFD}`), text.StrayByteCause, text.StrayByteFix("FILE")},
	{text.Pattern(`^ *\t`), "the line is indented with a tab", "indent with spaces"},
	{text.Pattern(`^(<{7}|={7}|>{7})`), "the line is a marker of a merge conflict", "resolve the conflict"},
	{text.Pattern("^```"), "the line is a Markdown fence", "remove it, and the one at the end"},
	{text.Pattern(`[\x00-\x08\x0b-\x1f\x7f]`), "the line has a control character", "remove it"},
	{text.Pattern(`^[ -]*[A-Za-z]+:[^ ]`), "there is no space after the colon", `write "key: value"`},
	{text.Pattern(`^[ -]*[A-Za-z]+ *=`), `the line has "=" where YAML has a colon`, `write "key: value"`},
	{text.Pattern(`[^"]\[[0-9A-Fa-f:.]+\]:\d`), "YAML takes the brackets of an IPv6 address for a list", `put it in quotes, as in "[2001:db8::1]:6443"`},
	{text.Pattern("(: |- )[*&!%@`|>,]"), "a value starts with a character that is special in YAML", "put the value in single quotes"},
}

// explain turns the library's error into one that an operator can act on.
func explain(err error, text []byte) *Error {
	lines := slices.Collect(bytes.Lines(text))
	hint, message := splitError(err)
	if strings.Contains(message, "max depth") {
		return tooDeep(max(hint, 1))
	}
	line := locate(err, lines, hint)
	// The parser may notice a typo only on the line after it.
	for _, suspect := range []int{line, line - 1} {
		if suspect < 1 || suspect > len(lines) || bytes.HasPrefix(bytes.TrimSpace(lines[suspect-1]), []byte("#")) {
			continue
		}
		for _, typo := range typos {
			if typo.pattern().Match(lines[suspect-1]) {
				return &Error{suspect, typo.cause, typo.fix}
			}
		}
	}
	switch {
	case strings.Contains(message, "anchor"):
		return &Error{line, "an alias (*name) has no anchor (&name) before it", "add the anchor, or put the value in single quotes"}
	case strings.Contains(message, "expected ',' or"), strings.Contains(message, "expected node content"):
		return &Error{line, "a [list] or {mapping} is not closed, or lacks a comma", "add the bracket or the comma"}
	case strings.Contains(message, "end of stream"), strings.Contains(message, "document indicator"):
		return &Error{line, "a quote is not closed", "add the closing quote"}
	case strings.Contains(message, "escape"), strings.Contains(message, "hexdecimal"):
		return &Error{line, "a backslash inside double quotes starts an escape", "use single quotes"}
	}
	return &Error{line, "this is not valid YAML (" + message + ")", `line it up with the keys beside it, and write "key: value"`}
}

func splitError(err error) (line int, message string) {
	match := libraryError().FindStringSubmatch(err.Error())
	if match == nil {
		return 0, "unreadable"
	}
	line, _ = strconv.Atoi(match[1])
	return line, match[2]
}

// maxLocateSize bounds the time spent on parsing a text again and again.
const maxLocateSize = 32 << 10

// locate finds the first line at which a prefix of the text fails with the same error as the
// whole. The library's own number is often that of the enclosing block, or missing.
func locate(whole error, lines [][]byte, hint int) int {
	if len(bytes.Join(lines, nil)) > maxLocateSize {
		return max(hint, 1)
	}
	_, message := splitError(whole)
	first := sort.Search(len(lines), func(i int) bool {
		_, err := decode(bytes.Join(lines[:i+1], nil))
		if err == nil || i+1 < hint-1 {
			return false
		}
		_, partial := splitError(err)
		return partial == message
	})
	return min(first+1, len(lines))
}
