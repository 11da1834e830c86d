package importer

import (
	"errors"
	"strconv"
	"strings"

	"github.com/cpvip/cpvip/internal/text"
)

// scriptKeyword starts a line whose quotes follow the rules in this file.
var scriptKeyword = text.Pattern(`(?i)^notify(_\w+)?$`)

// cutScript splits what follows such a keyword, before a comment or the block's end.
func cutScript(line string) (script, rest string) {
	var double, single bool
	for i := 0; i < len(line); i++ {
		switch c := line[i]; {
		case c == '\\' && !strings.HasPrefix(line[i:], `\#`) && !strings.HasPrefix(line[i:], `\!`):
			i++
		case c == '"':
			double = !double
		case double:
		case c == '\'':
			single = !single
		// For keepalived, only double quotes protect a comment's sign.
		case c == '#', c == '!':
			return line[:i], ""
		case c == '}' && !single && i > 0 && isBlank(line[i-1]) && !strings.HasPrefix(line[i:], "}}"):
			return line[:i], line[i:]
		}
	}
	return line, ""
}

func isBlank(c byte) bool { return strings.IndexByte(" \t\n\v\f\r", c) >= 0 }

// splitScript splits text into words as keepalived does. It does that twice: a line
// into a command, a user and a group, and then the command into its arguments.
// Unlike in a shell, a backslash also escapes inside single quotes.
func splitScript(text string) (words []string, _ error) {
	var word []byte
	var quote byte
	inWord := false
	for text != "" {
		c := text[0]
		text = text[1:]
		switch {
		case c == '\\' && text == "":
			return nil, errors.New("it ends with a backslash")
		case c == '\\':
			c, text = cutEscape(text)
			word = append(word, c)
		case quote != 0 && c == quote:
			quote = 0
		case quote == 0 && (c == '"' || c == '\''):
			quote = c
		case quote == 0 && isBlank(c):
			if inWord {
				words = append(words, string(word))
			}
			word, inWord = nil, false
			continue
		default:
			word = append(word, c)
		}
		inWord = true
	}
	if quote != 0 {
		return nil, errors.New("a quote is not closed")
	}
	if inWord {
		words = append(words, string(word))
	}
	return words, nil
}

var numericEscape = text.Pattern(`^(?:x([0-9a-fA-F]{1,2})|([0-7]{1,3}))`)

// cutEscape reads what follows a backslash.
func cutEscape(text string) (c byte, rest string) {
	if match := numericEscape().FindStringSubmatch(text); match != nil {
		digits, base := match[1], 16
		if digits == "" {
			digits, base = match[2], 8
		}
		number, _ := strconv.ParseUint(digits, base, 16)
		return byte(number), text[len(match[0]):]
	}
	if text[0] == 'c' && len(text) > 1 {
		return text[1] & 0x1f, text[2:]
	}
	if i := strings.IndexByte("abEfnrtv", text[0]); i >= 0 {
		return "\a\b\x1b\f\n\r\t\v"[i], text[1:]
	}
	return text[0], text[1:]
}
