package importer

import (
	"slices"
	"strings"

	"github.com/cpvip/cpvip/internal/text"
)

// nginxToken is a comment, a string, a word, or one other character. Comments
// and strings start only where a word does.
var nginxToken = text.Pattern(`(?s)#[^\n]*|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|(?:` + placeholder + `|\\.|[^\s{};"'])(?:` + placeholder + `|\\.|[^\s{};])*|\S`)

// parseNginx reads one file, whose statements end with semicolons.
func parseNginx(src source) (*directive, error) {
	if err := refuseTemplate(src); err != nil {
		return nil, err
	}
	t, at, read := newTree(), src.start.plus(1), 0
	for _, span := range nginxToken().FindAllStringIndex(src.text, -1) {
		at.line += strings.Count(src.text[read:span[0]], "\n")
		read = span[0]

		var err error
		switch token := src.text[span[0]:span[1]]; {
		case token[0] == '#':
		case token == ";":
			t.endStatement()
		case token == "{":
			err = t.openBlock(at)
		case token == `"`, token == "'":
			err = at.errorf("a quote is not closed; close it")
		case lacksSemicolon(t, at, token):
			err = missingSemicolon(t.current)
		case token != "}":
			err = t.addWord(at, unquote(token))
		case !t.closeBlock():
			err = at.errorf(`this "}" closes no block; remove it`)
		}
		if err != nil {
			return nil, err
		}
	}
	if open := t.innermost(); open != t.root() {
		return nil, open.at.errorf(`the block of %s is not closed; add its "}"`, shorten(open.word(0)))
	}
	if t.current != nil {
		return nil, missingSemicolon(t.current)
	}
	return t.root(), nil
}

// lacksSemicolon reports whether token would be swallowed by a statement that lacks its semicolon.
func lacksSemicolon(t *tree, at place, token string) bool {
	isLua := func(d *directive) bool { return strings.HasSuffix(d.word(0), "_block") }
	if t.current == nil || slices.ContainsFunc(t.open, isLua) {
		return false
	}
	return token == "}" || at != t.current.at && slices.Contains([]string{"server", "listen", "proxy_pass", "upstream"}, token)
}

func missingSemicolon(d *directive) error {
	return d.at.errorf(`%s does not end with ";"; add it`, shorten(d.word(0)))
}
