package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/cpvip/cpvip/internal/admin"
	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/internal/text"
)

const (
	waitInterval = 100 * time.Millisecond

	forVIP     = "vip"
	forHealthy = "healthy"
)

func (a *app) waitCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "wait --for vip|healthy",
		GroupID: groupOperate,
		Short:   "Wait until the VIP is held, or the cluster is healthy",
		Long: `Wait for a condition, for example between the steps of a rollout. If the daemon
has not started yet, the command waits for that too.

  vip      some member holds every VIP of this node
  healthy  'cpvip status' says healthy: there is a holder that other nodes can
           connect to, every peer is alive, and every backend that is not
           drained is serving

Exits 1 after the timeout, and says what it was still waiting for.`,
		Example: "  systemctl restart cpvip && cpvip wait --for healthy --timeout 2m",
		Args:    cobra.NoArgs,
	}
	connect := a.addServerFlag(cmd)
	condition := cmd.Flags().String("for", "", "the `condition`: vip or healthy")
	timeout := cmd.Flags().Duration("timeout", time.Minute, "how long to wait; 0 checks once")
	completeWith(cmd, "for", forVIP, forHealthy)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		wanted := strings.ToLower(*condition)
		if wanted != forVIP && wanted != forHealthy {
			return usagef("say what to wait for: --for vip or --for healthy")
		}
		if *timeout < 0 {
			return errNegativeTimeout
		}
		client, err := connect()
		if err != nil {
			return err
		}
		return a.wait(cmd.Context(), client, wanted, *timeout)
	}
	return cmd
}

var errNegativeTimeout = usagef("--timeout is negative: give a duration such as 30s")

func (a *app) wait(ctx context.Context, client *admin.Client, condition string, timeout time.Duration) error {
	waiting := ctx
	if timeout > 0 {
		var cancel context.CancelFunc
		waiting, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	var pending []string
	for {
		s, err := client.Status(waiting)
		switch {
		case errors.Is(err, fs.ErrPermission):
			return err
		case err != nil:
			// A request that the deadline cut short says less than the one before.
			if waiting.Err() == nil || pending == nil {
				pending = []string{err.Error()}
			}
		case condition == forVIP && s.Role == status.RoleNone:
			return usagef("the daemon's config has no vip: use --for healthy")
		default:
			if pending = unmet(s, condition); len(pending) == 0 {
				return a.say(met(s, condition))
			}
		}
		if timeout == 0 || !pause(waiting, waitInterval) {
			break
		}
	}
	end := fmt.Sprintf("timed out after %s", timeout)
	if ctx.Err() != nil {
		end = "interrupted"
	}
	return fmt.Errorf("%s:\n  %s", end, strings.Join(pending, "\n  "))
}

func unmet(s status.Status, condition string) []string {
	if condition == forVIP {
		return append(s.VIPOutages(), s.UnheldVIPs()...)
	}
	return s.Faults()
}

func met(s status.Status, condition string) string {
	held := text.Line(s.Holder) + " holds " + strings.Join(s.VIP, ", ")
	switch {
	case condition == forVIP:
		return held
	case s.Role == status.RoleNone:
		return "healthy"
	}
	return "healthy: " + held
}
