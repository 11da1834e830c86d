package config

import (
	"fmt"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cpvip/cpvip/internal/text"
)

// password is what reading a router's passwordFile gave.
type password struct {
	// text is a pointer because fmt would print an unexported string in the clear.
	text *Secret
	err  error
}

// ReadPasswords reads every router's passwordFile, once. A file that cannot be used is
// no error yet, since it may be for other nodes: Password reports it.
func (c *Config) ReadPasswords() {
	c.passwords = c.knownPasswords()
}

// knownPasswords changes nothing, since goroutines share a Config.
func (c *Config) knownPasswords() map[string]password {
	if c.passwords != nil {
		return c.passwords
	}
	read := map[string]password{}
	for i, router := range c.BGP.Routers {
		if _, known := read[router.PasswordFile]; !known && router.PasswordFile != "" {
			secret, err := c.readPassword(fmt.Sprintf("bgp.routers[%d].passwordFile", i), router.PasswordFile)
			read[router.PasswordFile] = password{&secret, err}
		}
	}
	return read
}

// Password returns a router's password, which is empty if it has none. Its errors are *Error.
func (c *Config) Password(router Router) (Secret, error) {
	if router.PasswordFile == "" {
		return "", nil
	}
	found, known := c.knownPasswords()[router.PasswordFile]
	if !known {
		return "", &Error{Problems: []Problem{{File: c.Path, Key: "bgp.routers", Cause: "a passwordFile has not been read", Fix: "run `cpvip reload`"}}}
	}
	return *found.text, found.err
}

// RevealPasswords returns, by file, the passwords that could be read.
func (c *Config) RevealPasswords() map[string]string {
	plain := map[string]string{}
	for file, found := range c.passwords {
		if found.err == nil {
			plain[file] = string(*found.text)
		}
	}
	return plain
}

// AssumePasswords makes Password return what an earlier RevealPasswords did, and read no file.
func (c *Config) AssumePasswords(plain map[string]string) {
	c.passwords = map[string]password{}
	for file, text := range plain {
		c.passwords[file] = password{text: new(Secret(text))}
	}
}

func (c *Config) readPassword(key, path string) (Secret, error) {
	content, err := text.ReadFile(path)
	if err != nil {
		what := path
		if _, relative := c.asWritten[path]; relative {
			what = "the file that it names, from the config's folder" // it may be the password itself
		}
		return "", unreadable(Problem{File: c.Path, Key: key}, what, err, "create it, with the router's password as its only line")
	}
	at, line := value{reader: &reader{path: path}, line: 1}, strings.TrimSpace(string(content))
	switch {
	case line == "":
		at.fail("the file has no password", "write the router's password as its only line")
	case strings.Contains(line, "\n"):
		at.fail("the file has several lines", "leave only the router's password, with no comment")
	case text.HasStrayByte(line):
		at.fail(text.StrayByteCause, text.StrayByteFix(path))
	case len(line) > unix.TCP_MD5SIG_MAXKEYLEN:
		at.fail(fmt.Sprintf("the password is longer than Linux's limit of %d bytes", unix.TCP_MD5SIG_MAXKEYLEN), "use a shorter one, here and on the router")
	default:
		return Secret(line), nil
	}
	return "", at.problems.orNil()
}

// checkPasswordFiles is like checkSecretFile: a file that this machine lacks may be on the nodes.
func (c *Config) checkPasswordFiles() error {
	for _, router := range c.BGP.Routers {
		if isRegularFile(router.PasswordFile) {
			if _, err := c.readPassword("bgp.routers", router.PasswordFile); isBadContent(err) {
				return err
			}
		}
	}
	return nil
}
