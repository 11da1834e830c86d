package health

import (
	"crypto/x509"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/cpvip/cpvip/internal/diag"
)

// State is what the checks say of a backend. The numbers are not those of
// balancer.State: map the two by name.
type State int

// The states.
const (
	// Unknown means that no check has given a result yet.
	Unknown State = iota
	// Ready means that the check passes.
	Ready
	// Unverified means that the backend is alive but wants credentials.
	Unverified
	// Unready means a failing or late answer, or an untrusted certificate.
	Unready
	// Refusing means that new connections are refused. Open ones may still work.
	Refusing
	// Silent means no TCP connection, or no TLS handshake: the host is dead or
	// the program frozen.
	Silent
)

// String returns the state's name in lower case.
func (s State) String() string {
	names := [...]string{"unknown", "ready", "unverified", "unready", "refusing", "silent"}
	if s < 0 || int(s) >= len(names) {
		return "state " + strconv.Itoa(int(s))
	}
	return names[s]
}

// Serving reports whether a backend in this state should be given clients.
func (s State) Serving() bool { return s == Ready || s == Unverified }

// Report is what is known of a backend. Its texts are short and free of
// control characters, whatever the backend sent. Treat it as read-only.
type Report struct {
	State State
	// Reason says why the state is not Ready.
	Reason string
	// Broken says that an Unready backend also fails its open connections: it names a failing check of
	// its own, or it does not answer even after the timeout. A backend that is shutting down, slow or
	// only untrusted is not Broken.
	Broken bool
	// Doubted says that a serving backend failed its latest check, and may soon be taken out.
	Doubted bool
	// Trusted says that Certificate was verified against the CA.
	Trusted bool
	// Since is when the state last changed.
	Since time.Time
	// Certificate is the last that the backend presented, trusted or not.
	Certificate *x509.Certificate
	Findings    []Finding
}

// Finding is something that an operator should fix.
type Finding struct {
	Code Code
	// Message gives the cause and the fix. It does not name the backend.
	Message string
	// Fix is the advice at the end of Message, as a sentence of its own.
	Fix string
	// FileAbsent means that the cause is a file which does not exist, and not one that cannot be used.
	FileAbsent bool
}

func findingOf(f diag.Finding) Finding {
	return Finding{Code: Code(f.Code), Message: f.Message(), Fix: f.Fix}
}

// Code is the kind of a Finding.
type Code string

// The codes.
const (
	CertificateLacksVIP  Code = "certificate-lacks-vip"
	CertificateExpiring  Code = "certificate-expiring"
	CertificateExpired   Code = "certificate-expired"
	CertificateUntrusted Code = "certificate-untrusted"
	// NoCA means that certificates go unverified until the CA file is usable.
	NoCA Code = "no-ca"
	// UnusableFile is a CA, certificate, key or token that cannot be loaded.
	UnusableFile Code = "check-file-unusable"
	// Unauthorized means that the backend wants credentials, or other ones.
	Unauthorized Code = "check-unauthorized"
	// WrongProtocol is TLS spoken to a plain backend, or the reverse.
	WrongProtocol Code = "check-wrong-protocol"
	// CannotCheck means that this host lacks descriptors, ports or memory for
	// a check. The backend keeps its state meanwhile.
	CannotCheck Code = "check-impossible"
	// TokenWithheld means that the token is never sent, since the check cannot verify a backend.
	TokenWithheld Code = "check-token-withheld"
	// CredentialExpiring is a CA, client certificate or token that expires soon.
	CredentialExpiring Code = "credential-expiring"
	// CredentialExpired is a client certificate or token that has expired, and is no longer sent.
	CredentialExpired Code = "credential-expired"
)

// maxQuote bounds any one piece of text that a backend chose.
const maxQuote = 160

// printable makes a backend's text safe for a log line or a terminal.
func printable(s string) string {
	s = strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) || r == unicode.ReplacementChar {
			return ' '
		}
		return r
	}, s)
	s = strings.Join(strings.Fields(s), " ")
	if len(s) > maxQuote {
		s = strings.ToValidUTF8(s[:maxQuote], "") + "..."
	}
	return s
}
