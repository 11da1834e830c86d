package importer

import (
	"strings"

	"github.com/cpvip/cpvip/internal/text"
)

var (
	// keepalivedToken is a password, whatever its characters; a comment; a string; a brace; or a word.
	keepalivedToken      = text.Pattern(`auth_pass[ \t]+\S+|[#!].*|"[^"]*"|(?:` + placeholder + `|[^\s{}#!])+|[{}]`)
	keepalivedDefinition = text.Pattern(`^\$([A-Za-z_]\w*)=([^#!]*)`)
	keepalivedVariable   = text.Pattern(`\$\{\w+\}|\$\w+`)
	keepalivedCondition  = text.Pattern(`^@\S+\s*`)
)

// keepalivedSyntax reads one file, whose statements end with their lines.
type keepalivedSyntax struct {
	*setup
	*tree
	variables map[string]string
	// expansion counts the bytes that variables have added.
	expansion int
}

func parseKeepalived(s *setup, src source) (*directive, error) {
	if err := refuseTemplate(src); err != nil {
		return nil, err
	}
	k := keepalivedSyntax{setup: s, tree: newTree(), variables: map[string]string{}}
	for at, line := range src.lines {
		if err := k.readLine(at, strings.TrimSpace(line)); err != nil {
			return nil, err
		}
	}
	// keepalived itself runs with unbalanced braces, so such files are in use.
	if open := k.innermost(); open != k.root() {
		s.notes.add(Warning, open.at, `the block of %s has no "}", so what follows may be misread`, shorten(open.word(0)))
	}
	return k.root(), nil
}

func (k *keepalivedSyntax) readLine(at place, line string) error {
	if condition := keepalivedCondition().FindString(line); condition != "" {
		line = line[len(condition):]
		k.notes.add(Changed, at, "this line was only for some nodes (@); it now applies to all, because all nodes share one config")
	}
	if definition := keepalivedDefinition().FindStringSubmatch(line); definition != nil {
		value := strings.TrimSpace(definition[2])
		if text.HasStrayByte(value) {
			return at.strayByteError()
		}
		if earlier, set := k.variables[definition[1]]; set && earlier != value {
			k.notes.add(Warning, at, "$%s is defined again, and has this value from here on", shorten(definition[1]))
		}
		k.variables[definition[1]] = value
		return nil
	}
	if strings.HasPrefix(line, "~") || strings.HasSuffix(line, `\`) && !strings.ContainsAny(line, "#!") {
		return at.errorf("~SEQ, ~LST and continued lines are not expanded here; write out their result")
	}
	line, err := k.expand(at, line)
	if err != nil {
		return err
	}

	defer k.endStatement()
	for {
		span := keepalivedToken().FindStringIndex(line)
		if span == nil {
			return nil
		}
		token := line[span[0]:span[1]]
		line = line[span[1]:]
		switch {
		case token[0] == '#', token[0] == '!':
		case strings.HasPrefix(token, "auth_pass"):
			err = k.addWord(at, "auth_pass")
		case k.current == nil && scriptKeyword().MatchString(token):
			var script string
			script, line = cutScript(line)
			if err = k.addWord(at, token); err == nil {
				k.current.script = strings.TrimSpace(script)
			}
		case token == "{":
			err = k.openBlock(at)
		case token != "}":
			err = k.addWord(at, unquote(token))
		case !k.closeBlock():
			k.notes.add(Warning, at, `this "}" closes no block, so what precedes it may be misread`)
		}
		if err != nil {
			return err
		}
	}
}

// expand replaces the variables that the file defines, also inside one another.
func (k *keepalivedSyntax) expand(at place, line string) (string, error) {
	const maxRounds = 8
	for range maxRounds {
		if !strings.Contains(line, "$") {
			return line, nil
		}
		added := 0
		expanded := keepalivedVariable().ReplaceAllStringFunc(line, func(reference string) string {
			value, set := k.variables[strings.Trim(reference, "${}")]
			if added += len(value); !set || added > maxWordLength {
				return reference
			}
			return value
		})
		if k.expansion += added; added > maxWordLength || k.expansion > maxExpansion {
			break
		}
		if expanded == line {
			return line, nil
		}
		line = expanded
	}
	return "", at.errorf("the variables refer to themselves, or expand beyond the limit; write out their values")
}
