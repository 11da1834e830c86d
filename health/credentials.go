package health

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/cpvip/cpvip/internal/credential"
	"github.com/cpvip/cpvip/internal/diag"
	"github.com/cpvip/cpvip/internal/text"
)

// credentials are the files' contents at one time. Values compare equal until
// a file changes.
type credentials struct {
	roots  *x509.CertPool
	client *tls.Certificate
	token  string
}

// credentialReader loads a Checker's files. It is for one goroutine at a time.
type credentialReader struct {
	roots    loaded[*x509.CertPool]
	client   loaded[*tls.Certificate]
	token    loaded[string]
	usable   credentials
	findings []Finding
}

func (f *credentialReader) reread(o *Options) {
	f.usable, f.findings = credentials{}, nil
	if o.CAFile != "" && o.Type.UsesTLS() {
		f.readRoots(o)
	}
	if o.CertFile != "" && o.Type.UsesTLS() {
		f.readClient(o)
	}
	if o.TokenFile != "" && o.Type.UsesHTTP() {
		f.readToken(o)
	}
}

func (f *credentialReader) readRoots(o *Options) {
	if err := f.roots.refresh(parseRoots, o.CAFile); err != nil && f.roots.value == nil {
		f.note(diag.NoCA.New("certificates are not verified until there is a CA (%v)", err).
			WithFix("If the cluster's CA is elsewhere, name it in check.caFile."))
		f.findings[len(f.findings)-1].FileAbsent = errors.Is(err, fs.ErrNotExist)
	} else {
		f.noteUnusable("CA", err, true)
	}
	f.usable.roots = f.roots.value
}

func (f *credentialReader) readClient(o *Options) {
	err := f.client.refresh(parseClient, o.CertFile, o.KeyFile)
	client := f.client.value
	if client == nil && errors.Is(err, fs.ErrNotExist) && o.CAFile != "" && f.roots.value == nil {
		return // The cluster has not been created yet, and NoCA says so.
	}
	f.noteUnusable("client certificate", err, client != nil)
	if client == nil || !f.stillValid("the client certificate in "+o.CertFile, credential.OfCertificate(client.Leaf)) {
		return
	}
	f.usable.client = client
	for _, der := range client.Certificate[1:] {
		// An expired one may be left over from a rotation.
		if ca, err := x509.ParseCertificate(der); err == nil && time.Now().Before(ca.NotAfter) {
			f.stillValid("a CA in "+o.CertFile, credential.OfCertificate(ca))
		}
	}
}

func (f *credentialReader) readToken(o *Options) {
	err := f.token.refresh(parseToken, o.TokenFile)
	f.noteUnusable("token", err, f.token.value != "")
	switch {
	case o.Type == HTTP:
		f.note(diag.CheckTokenWithheld.New("the token is not sent, since plain HTTP cannot verify a backend"))
	case o.CAFile == "":
		f.note(diag.CheckTokenWithheld.New("the token is not sent, since there is no CA to verify a backend against").
			WithFix("Name the CA in check.caFile."))
	}
	if f.stillValid("the token in "+o.TokenFile, credential.OfToken(f.token.value)) {
		f.usable.token = f.token.value
	}
}

// stillValid also warns of a near expiry. An expired credential is worse than none: an apiserver
// refuses it even if it allows anonymous requests, and logs each attempt.
func (f *credentialReader) stillValid(what string, validity credential.Validity) bool {
	if validity.Expired() {
		f.note(diag.CredentialExpired.New("%s %v, so checks go without it", what, validity))
		return false
	}
	if validity.Due() {
		f.note(diag.CredentialExpiring.New("%s %v", what, validity))
	}
	return true
}

func (f *credentialReader) noteUnusable(what string, err error, haveOld bool) {
	meanwhile := "go without it"
	if haveOld {
		meanwhile = "use its last good contents"
	}
	if err != nil {
		f.note(diag.CheckFileUnusable.New("the %s cannot be used (%v), so checks %s until it is fixed", what, err, meanwhile))
	}
}

func (f *credentialReader) note(finding diag.Finding) {
	f.findings = append(f.findings, findingOf(finding))
}

// loaded is the last good value of some files. It is kept when a file is
// half written or gone, so a rotation never turns verification off.
type loaded[T any] struct {
	value  T
	source []byte
}

func (l *loaded[T]) refresh(parse func([][]byte) (T, error), paths ...string) error {
	var contents [][]byte
	for _, path := range paths {
		data, err := readText(path)
		if isLocalShortage(err) && l.source != nil {
			return nil
		}
		if err != nil {
			if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
				err = pathErr.Err
			}
			return fmt.Errorf("%s: %w", path, err)
		}
		contents = append(contents, data)
	}
	source := bytes.Join(contents, nil)
	if len(source) > 0 && bytes.Equal(source, l.source) {
		return nil
	}
	value, err := parse(contents)
	if err != nil {
		return fmt.Errorf("%s: %w", strings.Join(paths, " and "), err)
	}
	l.value, l.source = value, source
	return nil
}

// readText refuses a named pipe, which would stop every check.
func readText(path string) ([]byte, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, errors.New("not a regular file")
	}
	return text.ReadFile(path)
}

func parseRoots(files [][]byte) (*x509.CertPool, error) {
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(files[0]) {
		return nil, errors.New("holds no PEM certificate")
	}
	return pool, nil
}

func parseClient(files [][]byte) (*tls.Certificate, error) {
	pair, err := tls.X509KeyPair(files[0], files[1])
	if err == nil {
		// GODEBUG can leave Leaf out.
		pair.Leaf, err = x509.ParseCertificate(pair.Certificate[0])
	}
	return &pair, err
}

func parseToken(files [][]byte) (string, error) { return credential.ParseToken(files[0]) }
