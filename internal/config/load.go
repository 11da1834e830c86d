package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/cpvip/cpvip/internal/textfile"
	"github.com/cpvip/cpvip/internal/yamldoc"
)

const writeOne = `write one with "cpvip init --vip ADDRESS --peers A,B,C", or name another with --config`

// Load reads and checks the file at path, and opens no other. Its errors are *Error.
func Load(path string) (*Config, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, unreadable(Problem{File: path}, "the file", err, writeOne)
	}
	return parseText(path, text)
}

// Parse is Load for a file's content.
func Parse(path string, data []byte) (*Config, error) {
	text, err := textfile.Decode(data)
	if err != nil {
		return nil, unreadable(Problem{File: path}, "the file", err, writeOne)
	}
	return parseText(path, text)
}

// unreadable explains why a file could not be read as text.
func unreadable(problem Problem, what string, err error, fixIfMissing string) *Error {
	reason := err
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		reason = pathErr.Err
	}
	problem.Cause = fmt.Sprintf("cannot read %s: %v", what, reason)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		problem.Fix = fixIfMissing
	case errors.Is(err, fs.ErrPermission) && os.Geteuid() == 0:
		problem.Fix = "give it to root with chown, since the unit and the pod may not read other users' files"
	case errors.Is(err, fs.ErrPermission):
		problem.Fix = "run as root, or as a user who may read it"
	default:
		problem.Fix = "check that the path names the right file, and that it is text of at most 1 MiB"
	}
	return &Error{Problems: []Problem{problem}, readErr: err}
}

func parseText(path string, text []byte) (*Config, error) {
	r := &reader{path: path, asWritten: map[string]string{}}
	file := value{reader: r, line: 1}
	roots, syntaxErr := yamldoc.Parse(text)
	switch {
	case syntaxErr != nil:
		file.line = syntaxErr.Line
		file.fail(syntaxErr.Cause, syntaxErr.Fix)
		return nil, r.problems.orNil()
	case len(roots) == 0:
		file.fail("the file has no settings", writeOne)
		return nil, r.problems.orNil()
	case len(roots) > 1:
		file.line = roots[1].Line
		file.fail("a second YAML document starts here", `remove the "---" before it, or the document`)
	}
	file.node, file.line = roots[0], roots[0].Line

	c := readConfig(file)
	if err := r.problems.orNil(); err != nil {
		c.hideSecretsIn(r.problems.Problems)
		return nil, err
	}
	return c, nil
}
