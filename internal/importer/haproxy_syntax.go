package importer

import (
	"slices"
	"strings"

	"github.com/cpvip/cpvip/internal/text"
)

var haproxySections = strings.Fields(`global defaults frontend backend listen userlist peers mailers resolvers
	cache program ring http-errors log-forward fcgi-app crt-store traces acme log-profile`)

// haproxyMaxWords is HAProxy's own limit for a line.
const haproxyMaxWords = 64

// haproxySyntax reads files into one list of sections, as HAProxy does with several -f.
type haproxySyntax struct {
	*setup
	root      directive
	variables map[string]string
	// expansion counts the bytes that variables have added.
	expansion int
	// at is the line that is being read.
	at place
	// inElse has an entry for each open .if, which is true past its first branch.
	inElse []bool
}

func (h *haproxySyntax) parse(src source) error {
	if err := refuseTemplate(src); err != nil {
		return err
	}
	var section *directive
	for at, line := range src.lines {
		h.at = at
		d := &directive{at: at}
		var err error
		if d.words, err = h.split(line); err != nil {
			return err
		}
		switch {
		case len(d.words) == 0, h.skipsConditionally(d):
		case slices.ContainsFunc(haproxySections, d.is):
			section, err = d, h.root.add(d)
		case section == nil:
			h.notes.add(Warning, at, "%s is before the first section, and is skipped", shorten(d.word(0)))
		default:
			if _, set := h.variables[d.word(1)]; d.is("setenv") || d.is("presetenv") && !set {
				h.variables[d.word(1)], d.used = d.word(2), true
			}
			err = section.add(d)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// skipsConditionally follows .if blocks, whose conditions depend on the running HAProxy.
func (h *haproxySyntax) skipsConditionally(d *directive) bool {
	innermost := len(h.inElse) - 1
	skipping := innermost >= 0 && h.inElse[innermost]
	switch {
	case d.is(".if"):
		h.inElse = append(h.inElse, skipping)
		h.notes.add(Warning, d.at, ".if: the condition cannot be evaluated here; its first branch is imported, and the others are not")
	case innermost >= 0 && (d.is(".elif") || d.is(".else")):
		h.inElse[innermost] = true
	case innermost >= 0 && d.is(".endif"):
		h.inElse = h.inElse[:innermost]
	default:
		return skipping
	}
	return true
}

var (
	// haproxyPiece is a part of a word: quoted, escaped or plain. A lone quote matches last.
	haproxyPiece    = text.Pattern(`^(?:"(?:\\.|[^"\\])*"|'[^']*'|\\.?|(?:` + placeholder + `|[^ \t#"'\\])+|.)`)
	haproxyEscapes  = strings.NewReplacer(`\r`, "\r", `\n`, "\n", `\t`, "\t", `\\`, `\`, `\`, "")
	haproxyVariable = text.Pattern(`\$(\w+)|\$\{(\w+)(?:\[\*\])?(-[^}]*)?\}`)
)

func (h *haproxySyntax) split(line string) ([]string, error) {
	var words []string
	for line = strings.TrimLeft(line, " \t"); line != "" && line[0] != '#'; line = strings.TrimLeft(line, " \t") {
		word := ""
		for line != "" && !strings.ContainsRune(" \t#", rune(line[0])) {
			piece := haproxyPiece().FindString(line)
			line = line[len(piece):]
			switch {
			case piece == `"` || piece == "'":
				return nil, h.at.errorf("a quote is not closed; close it")
			case piece[0] == '"':
				piece = haproxyEscapes.Replace(haproxyVariable().ReplaceAllStringFunc(unquote(piece[:min(len(piece), maxWordLength+1)]), h.expand))
			case piece[0] == '\\':
				piece = haproxyEscapes.Replace(piece)
			default:
				piece = unquote(piece)
			}
			if h.expansion > maxExpansion {
				return nil, h.at.errorf("the variables expand beyond the limit of 1 MiB; write out their values")
			}
			if word += piece; len(word) > maxWordLength {
				return nil, h.at.errorf("a word is longer than the limit of %d bytes; remove the line", maxWordLength)
			}
		}
		if text.HasStrayByte(word) {
			return nil, h.at.strayByteError()
		}
		if words = append(words, word); len(words) > haproxyMaxWords {
			return nil, h.at.errorf("the line has more than HAProxy's limit of %d words; split it", haproxyMaxWords)
		}
	}
	return words, nil
}

// expand knows the variables that the files set. Others stay, to be reported where they matter.
func (h *haproxySyntax) expand(reference string) string {
	match := haproxyVariable().FindStringSubmatch(reference)
	name := match[1] + match[2]
	if value, set := h.variables[name]; set && h.expansion <= maxExpansion {
		h.expansion += len(value)
		return value
	}
	if fallback, has := strings.CutPrefix(match[3], "-"); has {
		h.notes.add(Warning, h.at, "${%s} is replaced by its default value; check that HAProxy's environment does not set it", shorten(name))
		return fallback
	}
	return reference
}
