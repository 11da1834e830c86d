package cli

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/cpvip/cpvip/internal/admin"
	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/internal/text"
)

func (a *app) drainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "drain [HOST]",
		GroupID: groupOperate,
		Short:   "Take a host out of service, as a backend and as the holder",
		Long: `Take HOST (a name or an address; this node by default) out of service on every
node. It gets no new clients, and releases the VIP, unless no other node can take
them. The command waits for its connections to end, resets those that remain
after --timeout, and returns.

Moving the VIP resets every client that is not forwarded directly, also those of
other backends. So a holder keeps the VIP until it has no such client, or
--timeout has passed.

The drain lasts until 'cpvip undrain', even after a failover or a restart of
every node. Draining the last serving backend is refused. Interrupting the
command leaves HOST drained, and its connections open, but moves the VIP.`,
		Example: `  cpvip drain cp2 --timeout 10s
  cpvip undrain cp2 && cpvip wait --for healthy`,
		Args:              optionalName,
		ValidArgsFunction: a.completeMember,
	}
	timeout := cmd.Flags().Duration("timeout", 30*time.Second, "how long open connections may take to end; 0 resets them at once")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *timeout < 0 {
			return errNegativeTimeout
		}
		return a.control(cmd.Context(), *timeout, func(ctx context.Context, daemon *admin.Client) (string, error) {
			// If this fails, so does the drain, which says why.
			if s, _ := daemon.Status(ctx); isHolder(s, cmd.Flags().Arg(0)) {
				fmt.Fprintf(a.Stderr, "%s holds the VIP. Moving it resets every client that is not forwarded directly, whichever backend it uses.\n", text.Line(s.Holder))
			}
			if *timeout > 0 && isTerminal(a.Stderr) {
				fmt.Fprintf(a.Stderr, "Waiting up to %s for open connections to end.\n", *timeout)
			}
			return daemon.Drain(ctx, cmd.Flags().Arg(0), *timeout)
		})
	}
	return cmd
}

// isHolder reports whether the argument of a drain names the holder: as a member, or as a backend at its address.
func isHolder(s status.Status, host string) bool {
	host = cmp.Or(host, s.Node)
	i := slices.IndexFunc(s.Members, func(m status.Member) bool { return m.Name == s.Holder && m.State == status.MemberAlive })
	if i < 0 {
		return false
	}
	holder := s.Members[i]
	for _, service := range s.Services {
		for _, backend := range service.Backends {
			if address, _, _ := net.SplitHostPort(backend.Address); address == holder.Address && strings.EqualFold(host, backend.Name) {
				return true
			}
		}
	}
	return strings.EqualFold(host, holder.Name) || host == holder.Address
}

func (a *app) undrainCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "undrain [HOST]",
		GroupID:           groupOperate,
		Short:             "Put a drained host back in service",
		Long:              "Put HOST (a name or an address; this node by default) back in service on every node.\nThe VIP stays where it is.",
		Args:              optionalName,
		ValidArgsFunction: a.completeMember,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.control(cmd.Context(), 0, func(ctx context.Context, daemon *admin.Client) (string, error) {
				return daemon.Undrain(ctx, cmd.Flags().Arg(0))
			})
		},
	}
}
