package importer

import (
	"strings"

	"github.com/cpvip/cpvip/internal/text"
)

// tree builds directives from the words and braces of nginx's and keepalived's syntax.
type tree struct {
	// open holds the root, then each block that is not closed yet.
	open []*directive
	// current is the statement that is being read, if any.
	current *directive
}

func newTree() *tree { return &tree{open: []*directive{{}}} }

func (t *tree) root() *directive { return t.open[0] }

func (t *tree) innermost() *directive { return t.open[len(t.open)-1] }

func (t *tree) addWord(at place, word string) error {
	if text.HasStrayByte(word) {
		return at.strayByteError()
	}
	if t.current != nil {
		t.current.words = append(t.current.words, word)
		return nil
	}
	t.current = &directive{at: at, words: []string{word}}
	return t.innermost().add(t.current)
}

func (t *tree) endStatement() { t.current = nil }

// openBlock gives a block to the latest statement, which may be on an earlier line.
func (t *tree) openBlock(at place) error {
	siblings := t.innermost().block
	if len(siblings) == 0 {
		return at.errorf(`"{" has no keyword before it; remove it, or add the keyword`)
	}
	if len(t.open) > maxBlockDepth {
		return at.errorf("blocks are nested deeper than the limit of %d; close some", maxBlockDepth)
	}
	t.open, t.current = append(t.open, siblings[len(siblings)-1]), nil
	return nil
}

// closeBlock reports whether there was a block to close.
func (t *tree) closeBlock() bool {
	t.current = nil
	if len(t.open) == 1 {
		return false
	}
	t.open = t.open[:len(t.open)-1]
	return true
}

// placeholder matches what a template leaves in a word: braces that are not a block's.
const placeholder = `\{\{[^{}\n]*\}\}|\$\{[^{}\s]*\}`

var templateStatement = text.Pattern(`(?m)^[^#!\n]*(\{%|\{\{-? *(range|if|end)\b|<%)`)

// refuseTemplate finds loops and conditions, whose result cannot be known here.
func refuseTemplate(src source) error {
	match := templateStatement().FindStringIndex(src.text)
	if match == nil {
		return nil
	}
	at := src.start.plus(1 + strings.Count(src.text[:match[0]], "\n"))
	return at.errorf("this is a template; import the file that is made from it, from one of the nodes")
}

func unquote(word string) string {
	if len(word) >= 2 && word[0] == word[len(word)-1] && (word[0] == '"' || word[0] == '\'') {
		return word[1 : len(word)-1]
	}
	return word
}
