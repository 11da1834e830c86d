package diag

// Kind is what all findings with one code share. To add one, define it in
// catalogue.go and run: go test ./internal/diag -update
type Kind struct {
	// Code never changes once it is released.
	Code     string
	Severity Severity
	// DoctorOnly means that the daemon never warns with this code.
	DoctorOnly bool
	// Cause says, in docs/warnings.md, when the code is reported.
	Cause string
	// Why says what the problem does to clients or to failover.
	Why string
	// Fix is used unless the finding has a more exact one. It starts with a verb.
	Fix string
}

// topic is a section of docs/warnings.md.
type topic struct {
	title string
	kinds []Kind
}

var (
	aboutDaemon       = &topic{title: "The daemon and its files"}
	aboutHost         = &topic{title: "The host"}
	aboutVIP          = &topic{title: "The VIP"}
	aboutRouting      = &topic{title: "Routed networks"}
	aboutMembers      = &topic{title: "The other nodes"}
	aboutBackends     = &topic{title: "Backends and health checks"}
	aboutCertificates = &topic{title: "Certificates and the endpoint"}

	topics = []*topic{aboutDaemon, aboutHost, aboutVIP, aboutRouting, aboutMembers, aboutBackends, aboutCertificates}
)

func (t *topic) define(kind Kind) Kind {
	t.kinds = append(t.kinds, kind)
	return kind
}

// Lookup returns the kind with a code. A code from a newer daemon gets a general explanation.
func Lookup(code string) Kind {
	for _, t := range topics {
		for _, kind := range t.kinds {
			if kind.Code == code {
				return kind
			}
		}
	}
	return Kind{Code: code, Severity: Warning, Why: "The daemon reports it, and this version of cpvip does not know the code.",
		Fix: "Run `cpvip doctor` of the same version as the daemon."}
}
