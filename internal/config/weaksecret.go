package config

import (
	"errors"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/cpvip/cpvip/internal/text"
)

// publishedSecrets have been printed in cpvip's docs, by any release.
var publishedSecrets = []string{"a-long-random-secret-that-cpvip-init-writes", "a-long-random-secret"}

// placeholder is what a template leaves when nothing fills it in. Each form is
// narrow, so that a random secret with punctuation does not match.
var placeholder = regexp.MustCompile(strings.Join([]string{
	`\{\{.*[A-Za-z_]{3}.*\}\}`,             // Ansible, Helm
	`[$%]\{[A-Za-z_][\w.]+([:|-][^}]*)?\}`, // shells, Terraform, Puppet
	`<%=.+%>`,                              // ERB
	`^\$[A-Z][A-Z0-9_]*$`,
	`^\$\(.+\)$`,
	`^\(\([\w./ -]+\)\)$`,
	`^<[\w -]+>$`,
	`^(__|[@%]+)[A-Z][A-Z0-9_]*(__|[@%]+)$`,
}, "|"))

// CheckSecrets says why others could know one of the secrets, and how to fix
// that. The error never quotes a secret.
func CheckSecrets(secrets []Secret) error {
	const fix = "give every node a random one; " + makeSecret
	plain := Reveal(secrets)
	switch {
	// A placeholder with a comma in it has been read as two secrets.
	case slices.ContainsFunc(plain, placeholder.MatchString), placeholder.MatchString(strings.Join(plain, ",")):
		return &mistake{"the secret is a template's placeholder that was never filled in, so anyone can guess it", fix}
	case slices.ContainsFunc(plain, func(secret string) bool { return slices.Contains(publishedSecrets, secret) }):
		return &mistake{"the secret is an example from cpvip's docs, so anyone can know it", fix}
	}
	return nil
}

// checkSecretFile skips a file that is missing, private or a pipe, since the
// config may be meant for another machine.
func (c *Config) checkSecretFile() error {
	if !isRegularFile(c.SecretFile) || len(c.VIPs) == 0 {
		return nil
	}
	secrets, err := c.ReadSecrets()
	if isBadContent(err) {
		return err
	}
	at := value{reader: &reader{path: c.Path}, key: "secretFile"}
	at.accept(CheckSecrets(secrets))
	return at.problems.orNil()
}

func isRegularFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

// isBadContent is false for a file that this user only may not read.
func isBadContent(err error) bool {
	refusal, ok := errors.AsType[*Error](err)
	return ok && (refusal.readErr == nil || errors.Is(refusal.readErr, text.ErrNotText) || errors.Is(refusal.readErr, text.ErrTooLarge))
}
