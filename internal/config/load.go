package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"go.yaml.in/yaml/v3"

	"github.com/cpvip/cpvip/internal/text"
	"github.com/cpvip/cpvip/internal/yamldoc"
)

const writeOne = `write one with "cpvip init --vip ADDRESS --peers A,B,C", or name another with --config`

// Load reads and checks the file at path, and opens no other. Its errors are *Error. It accepts
// a weak secret and too many IPv4 VIPs, since a cluster may be running with them.
func Load(path string) (*Config, error) { return load(&reader{path: path, inUse: true}) }

// ReadText and LoadText are the two halves of Load.
func ReadText(path string) ([]byte, error) {
	content, err := text.ReadFile(path)
	if err != nil {
		return nil, unreadable(Problem{File: path}, "the file", err, writeOne)
	}
	return content, nil
}

// LoadText is Load for the result of ReadText.
func LoadText(path string, content []byte) (*Config, error) {
	return (&reader{path: path, inUse: true}).parse(content)
}

// Validate is Load for a file that is yet to be used: it refuses those
// too, and checks secretFile and the routers' passwords where this machine has them.
func Validate(path string) (*Config, error) {
	c, err := load(&reader{path: path})
	if err == nil {
		err = cmp.Or(c.checkSecretFile(), c.checkPasswordFiles())
	}
	if err != nil {
		return nil, err
	}
	return c, nil
}

func load(r *reader) (*Config, error) {
	content, err := ReadText(r.path)
	if err != nil {
		return nil, err
	}
	return r.parse(content)
}

// Parse is Validate for a file's content.
func Parse(path string, data []byte) (*Config, error) {
	content, err := text.Decode(data)
	if err != nil {
		return nil, unreadable(Problem{File: path}, "the file", err, writeOne)
	}
	return (&reader{path: path}).parse(content)
}

// unreadable explains why a file could not be read as text.
func unreadable(problem Problem, what string, err error, fixIfMissing string) *Error {
	reason, path := err, problem.File
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		reason, path = pathErr.Err, pathErr.Path
	}
	problem.Cause = fmt.Sprintf("cannot read %s: %v", what, reason)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		problem.Fix = fixIfMissing
	case errors.Is(err, fs.ErrPermission) && os.Geteuid() == 0:
		problem.Fix = "give it to root with chown, since the unit and the pod may not read other users' files"
	case errors.Is(err, fs.ErrPermission):
		problem.Fix = "run as root, or as a user who may read it"
	case errors.Is(err, text.ErrNotText):
		problem.Fix = text.NotTextFix(path)
	default:
		problem.Fix = "check that the path names the right file, and that it is text of at most 1 MiB"
	}
	return &Error{Problems: []Problem{problem}, readErr: err}
}

func (r *reader) parse(content []byte) (*Config, error) {
	r.asWritten = map[string]string{}
	file := value{reader: r, line: 1}
	roots, syntaxErr := yamldoc.Parse(content)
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
	if file.refuseStrayBytes() {
		return nil, r.problems.orNil()
	}

	c := readConfig(file)
	if err := r.problems.orNil(); err != nil {
		c.hideSecretsIn(r.problems.Problems)
		return nil, err
	}
	return c, nil
}

// refuseStrayBytes reports whether any key or value has a byte that is not
// UTF-8. What was meant by it is unknown, so the values cannot be validated.
func (v value) refuseStrayBytes() (found bool) {
	yamldoc.Walk(v.node, func(node *yaml.Node) {
		if v.line = yamldoc.StrayByteLine(node); v.line > 0 {
			v.fail(text.StrayByteCause, text.StrayByteFix(v.path))
			found = true
		}
	})
	return found
}
