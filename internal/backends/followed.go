package backends

import (
	"slices"

	"github.com/cpvip/cpvip/health"
	"github.com/cpvip/cpvip/internal/config"
)

// followedEntries adds the nodes in the config until a learned backend has served, since they most often are the backends.
func (in Input) followedEntries() (entries []config.Backend) {
	for _, b := range in.Followed {
		entries = append(entries, config.Backend{Host: b.Host.String(), Port: b.Port, Weight: b.Weight, Backup: b.Backup})
	}
	if !in.FollowProven {
		for _, host := range in.Service.FollowHosts() {
			entries = append(entries, config.Backend{Host: host, Port: in.Service.BackendPort, Weight: 1})
		}
	}
	return entries
}

// withholdUnverified keeps all clients from a followed backend that the CA does not vouch for, even if no other is left.
func (in Input) withholdUnverified(b *Backend) {
	check := in.Service.Check
	if len(in.Service.Follow) == 0 || check.CAFile == "" {
		return
	}
	// A worker gets the CA by joining, and joins through these backends.
	hosts := in.Service.FollowHosts()
	mayLackCA := check.CAFile == config.KubeadmCA || slices.Contains(hosts, b.Address.Addr().String()) || slices.Contains(hosts, b.DNSName)
	for i := range b.Paths {
		path := &b.Paths[i]
		lacksCA := slices.ContainsFunc(path.Report.Findings, func(f health.Finding) bool { return f.Code == health.NoCA && f.FileAbsent })
		if path.Withheld = !path.Report.Trusted && (!lacksCA || !mayLackCA); path.Withheld && path.Report.State.Serving() {
			path.Report.State, path.Report.Reason = health.Unready, "it was learned by follow, and has not been verified against "+check.CAFile
		}
		if path.Target == b.Target {
			b.Path = *path
		}
	}
}
