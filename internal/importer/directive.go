package importer

import (
	"cmp"
	"slices"
	"strings"
)

// directive is a statement of any of the formats, with its block if it has one.
type directive struct {
	at    place
	words []string
	block []*directive
	// alias is the keyword as the file has it, if the reader has replaced it.
	alias string
	// script is what follows one of keepalived's notify keywords, with its quotes.
	script string
	// used is set once the directive is carried over or has a note. See noteUnused.
	used bool
}

// The limits of a source. They keep the work on any file of 1 MiB short.
const (
	maxBlockDepth = 32
	maxBlockSize  = 2048
	maxWordLength = 4096
	maxExpansion  = 1 << 20
)

// word returns the word at index i, or "". Like the other methods, it accepts
// a nil directive, which is one that the file does not have.
func (d *directive) word(i int) string {
	if d == nil || i >= len(d.words) {
		return ""
	}
	return d.words[i]
}

// lower is word for keywords, which may be in any letter case.
func (d *directive) lower(i int) string { return strings.ToLower(d.word(i)) }

// from returns the words from index i on.
func (d *directive) from(i int) []string {
	if d == nil || i >= len(d.words) {
		return nil
	}
	return d.words[i:]
}

// after returns the word that follows an option, such as eth0 in "dev eth0".
func (d *directive) after(option string) string {
	if i := d.index(option); i > 0 {
		return d.word(i + 1)
	}
	return ""
}

func (d *directive) has(option string) bool { return d.index(option) > 0 }

func (d *directive) index(option string) int {
	return 1 + slices.IndexFunc(d.from(1), func(word string) bool { return strings.EqualFold(word, option) })
}

// is reports whether the directive starts with the words of a phrase.
func (d *directive) is(phrase string) bool {
	i := 0
	for word := range strings.SplitSeq(phrase, " ") {
		if !strings.EqualFold(d.word(i), word) {
			return false
		}
		i++
	}
	return true
}

// find returns the directives of the block that start with any of the phrases.
func (d *directive) find(phrases ...string) []*directive {
	if d == nil {
		return nil
	}
	var found []*directive
	for _, child := range d.block {
		if slices.ContainsFunc(phrases, child.is) {
			found = append(found, child)
		}
	}
	return found
}

// take is like find, and marks the directives as used.
func (d *directive) take(phrases ...string) []*directive {
	found := d.find(phrases...)
	for _, child := range found {
		child.used = true
	}
	return found
}

// takeLast is like take, and returns the last one, which overrides the others.
func (d *directive) takeLast(phrases ...string) *directive {
	found := d.take(phrases...)
	if len(found) == 0 {
		return nil
	}
	return found[len(found)-1]
}

// inherited returns a setting from the first block that has it. The later
// blocks are those that it inherits from, and their lines count as used too.
func inherited(blocks []*directive, phrases ...string) (setting *directive) {
	for _, block := range blocks {
		setting = cmp.Or(setting, block.takeLast(phrases...))
	}
	return setting
}

// markUsed marks d and its whole block as used.
func (d *directive) markUsed() {
	d.used = true
	for _, child := range d.block {
		child.markUsed()
	}
}

// title names a block in a note: "frontend api".
func (d *directive) title() string {
	return strings.TrimSpace(shorten(d.word(0)) + " " + shorten(d.word(1)))
}

func (d *directive) add(child *directive) error {
	if len(d.block) == maxBlockSize {
		return child.at.errorf("a block has more than the limit of %d statements; import a part of the file", maxBlockSize)
	}
	d.block = append(d.block, child)
	return nil
}
