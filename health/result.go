package health

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"syscall"

	"github.com/cpvip/cpvip/internal/diag"
)

// checkResult is what one check saw. The state is Unknown if it could not be made.
type checkResult struct {
	state  State
	reason string
	// unconfirmed is a failure that the backend did not report itself. One lost packet or a stall on
	// this host looks the same, so it takes Fall of them in a row.
	unconfirmed bool
	// broken is as in Report.
	broken bool
	// stalled means that TCP connected, and the TLS handshake did not end in time.
	stalled     bool
	certificate *x509.Certificate
	trusted     bool
	findings    []Finding
}

// withCertificate adds the certificate's status. An untrusted certificate overrides any response.
func (result checkResult) withCertificate(status certificateStatus) checkResult {
	if status.trustError != "" {
		result = checkResult{state: Unready, reason: status.trustError}
	}
	result.certificate, result.trusted = status.leaf, status.verified
	result.findings = slices.Concat(status.findings, result.findings)
	return result
}

// resultWithFix is a result whose reason has a known fix.
func resultWithFix(state State, kind diag.Kind, reason, fix string) checkResult {
	return checkResult{state: state, reason: reason, findings: []Finding{findingOf(kind.New("%s", reason).WithFix("%s", fix))}}
}

func classifyResponse(r response, o *Options, c *connection) checkResult {
	if r.passes() {
		return checkResult{state: Ready}
	}
	path, _, _ := strings.Cut(o.Path, "?")
	reason := fmt.Sprintf("%s answers %d", path, r.status)
	switch {
	case r.status == http.StatusUnauthorized || r.status == http.StatusForbidden:
		return resultWithFix(Unverified, diag.CheckUnauthorized, reason, credentialFix(o, c))
	case o.Type == HTTP && r.status == http.StatusBadRequest && strings.Contains(r.body, "HTTPS"):
		return resultWithFix(Unready, diag.CheckWrongProtocol, "speaks TLS, not plain HTTP", "Set check.type to https.")
	}
	if detail := failureDetail(r.body); detail != "" {
		reason += ": " + detail
	}
	return checkResult{state: Unready, reason: reason, broken: r.broken(o)}
}

// broken recognises an apiserver that cannot serve. Other servers fail their check on purpose to
// drain, so a response that is not recognised does not count as broken.
func (r response) broken(o *Options) bool {
	failing := failingChecks(r.body)
	if r.status < http.StatusInternalServerError || len(failing) == 0 || slices.Contains(failing, "shutdown") {
		return false
	}
	return strings.HasPrefix(o.Path, "/readyz") || slices.Contains(failing, "etcd")
}

func credentialFix(o *Options, c *connection) string {
	switch {
	case c.creds.client != nil || c.sendsToken(o):
		return "Renew the check's credentials, which are not accepted, or allow their user to get that path."
	case c.creds.token != "":
		return "Name the cluster's CA in check.caFile, since the token is held back until the backend can be verified."
	default:
		return "Give the check credentials with check.certFile and check.keyFile, or check.tokenFile; until then the backend is used, but its readiness is unknown."
	}
}

// failingChecks are those in an apiserver's answer, whose lines read
// "[-]etcd failed: reason withheld".
func failingChecks(body string) (failing []string) {
	for line := range strings.Lines(body) {
		if rest, ok := strings.CutPrefix(line, "[-]"); ok {
			name, _, _ := strings.Cut(rest, " ")
			failing = append(failing, strings.TrimSpace(name))
		}
	}
	return failing
}

// failureDetail names an apiserver's failing checks. Of any other answer it gives the first line.
func failureDetail(body string) string {
	if failing := failingChecks(body); len(failing) > 0 {
		return printable(strings.Join(failing, ", ")) + " failed"
	}
	first, _, _ := strings.Cut(strings.TrimSpace(body), "\n")
	if strings.HasPrefix(first, "<") || strings.HasPrefix(first, "{") {
		return "" // The start of a document says nothing.
	}
	return printable(first)
}

// classifyDialError classifies the errors of dial.
func classifyDialError(err error, o *Options) checkResult {
	_, connected := errors.AsType[handshakeError](err)
	header, notTLS := errors.AsType[tls.RecordHeaderError](err)
	switch {
	case lacksSourceAddress(err):
		return checkResult{state: Silent, reason: "this host has no address to reach it from", unconfirmed: true}
	case isLocalShortage(err):
		return resultWithFix(Unknown, diag.CheckImpossible, "this host cannot open a connection for the check: "+rootCause(err),
			diag.CheckImpossible.Fix)
	case errors.Is(err, syscall.ECONNREFUSED):
		return checkResult{state: Refusing, reason: "connection refused"}
	case !connected && isTimeout(err):
		return checkResult{state: Silent, reason: fmt.Sprintf("no TCP connection within %v", o.Timeout), unconfirmed: true}
	case isClosedByPeer(err):
		return checkResult{state: Refusing, reason: "closes new connections at once", unconfirmed: true}
	case !connected:
		return checkResult{state: Silent, reason: rootCause(err), unconfirmed: true}
	case isTimeout(err):
		return checkResult{state: Silent, reason: fmt.Sprintf("no TLS handshake within %v", o.Timeout), unconfirmed: true, stalled: true}
	case notTLS && string(header.RecordHeader[:]) == "HTTP/":
		return resultWithFix(Unready, diag.CheckWrongProtocol, "speaks plain HTTP, not TLS", "Set check.type to http, or correct the port.")
	case notTLS:
		return resultWithFix(Unready, diag.CheckWrongProtocol, "does not speak TLS", "Set check.type to tcp, or correct the port.")
	default:
		return classifyRequestError(err, o)
	}
}

// classifyRequestError classifies the errors of a request on a new connection.
func classifyRequestError(err error, o *Options) checkResult {
	switch {
	case isTimeout(err):
		return checkResult{state: Unready, reason: fmt.Sprintf("no answer within %v", o.Timeout), unconfirmed: true}
	case isClosedByPeer(err):
		return checkResult{state: Unready, reason: "closes the connection without an answer", unconfirmed: true}
	case wantsCertificate(err):
		return resultWithFix(Unverified, diag.CheckUnauthorized, "demands a client certificate that it trusts", "Give the check one with check.certFile and check.keyFile.")
	default:
		return checkResult{state: Unready, reason: "unusable answer: " + rootCause(err)}
	}
}

// isLocalShortage reports whether err says nothing about the backend.
func isLocalShortage(err error) bool {
	errno, ok := errors.AsType[syscall.Errno](err)
	return ok && slices.Contains([]syscall.Errno{
		syscall.EMFILE, syscall.ENFILE, syscall.ENOBUFS, syscall.ENOMEM, syscall.ENOSPC,
		syscall.EADDRNOTAVAIL, syscall.EADDRINUSE, syscall.EAGAIN,
	}, errno)
}

// lacksSourceAddress reports whether EADDRNOTAVAIL was for lack of an address rather than of
// ports. It connects a UDP socket, which sends nothing and has its own ports.
func lacksSourceAddress(err error) bool {
	opErr, ok := errors.AsType[*net.OpError](err)
	if !ok || opErr.Addr == nil || !errors.Is(err, syscall.EADDRNOTAVAIL) {
		return false
	}
	conn, err := net.Dial("udp", opErr.Addr.String())
	if err == nil {
		_ = conn.Close()
	}
	return errors.Is(err, syscall.EADDRNOTAVAIL)
}

func isTimeout(err error) bool {
	netErr, ok := errors.AsType[net.Error](err)
	return ok && netErr.Timeout()
}

func isClosedByPeer(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

// wantsCertificate recognises a backend's TLS alerts about our certificate.
// crypto/tls does not export their type.
func wantsCertificate(err error) bool {
	opErr, ok := errors.AsType[*net.OpError](err)
	return ok && opErr.Op == "remote error" && strings.Contains(opErr.Err.Error(), "certificate")
}

// rootCause leaves out the local port, which would change the reason at every check.
func rootCause(err error) string {
	for inner := errors.Unwrap(err); inner != nil; inner = errors.Unwrap(err) {
		err = inner
	}
	return printable(err.Error())
}
