package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/cpvip/cpvip/internal/backends"
	"github.com/cpvip/cpvip/internal/diag"
	"github.com/cpvip/cpvip/internal/follow"
	"github.com/cpvip/cpvip/internal/status"
)

// askFollowed fills in the backends of a service that follows, or reports why no node lists them.
func (x *exam) askFollowed(ctx context.Context, in *backends.Input) []diag.Finding {
	nodes := in.Service.Follow
	if len(nodes) == 0 {
		return nil
	}
	// The nodes in the config may all have been replaced.
	if i := slices.IndexFunc(x.daemon().status.Services, func(s status.Service) bool { return s.Name == in.Service.Name && s.Following != nil }); i >= 0 {
		if current := x.daemon().status.Services[i].Following.Node; current != "" && !slices.Contains(nodes, current) {
			nodes = append([]string{current}, nodes...)
		}
	}
	type result struct {
		follow.Answer
		err error
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	var failures []string
	for i, r := range inParallel(nodes, func(node string) result {
		answer, _, err := follow.Ask(ctx, node, in.Service)
		return result{answer, err}
	}) {
		if r.err == nil {
			in.Followed, in.FollowProven = r.Backends, true
			return nil
		}
		failures = append(failures, fmt.Sprintf("%s: %v", nodes[i], r.err))
	}
	return []diag.Finding{diag.FollowFailed.New("service %s gets no list of backends (%s)", in.Service.Name, strings.Join(failures, "; "))}
}
