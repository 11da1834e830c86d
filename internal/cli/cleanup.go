package cli

import (
	"github.com/spf13/cobra"

	"github.com/cpvip/cpvip/internal/config"
	"github.com/cpvip/cpvip/internal/daemon/failover"
)

func (a *app) cleanupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "cleanup",
		GroupID: groupOperate,
		Short:   "Remove a VIP that a dead daemon left behind",
		Long: `Remove a VIP that a killed daemon left on this host, and reset the clients that
still use it here. The kernel would remove the address within about 3 s; this
lets another node take it at once. It also removes the programs and rules of
direct forwarding. The command fails while the daemon runs.`,
		Args: cobra.NoArgs,
	}
	force := cmd.Flags().Bool("force", false, "also remove a VIP that another program left")
	keepDirect := cmd.Flags().Bool("keep-direct", false, "leave direct forwarding, so that its connections go on")
	cmd.RunE = func(*cobra.Command, []string) error {
		cfg, err := config.Load(a.configPath)
		if err != nil {
			return err
		}
		message, err := failover.Cleanup(cfg, *force, *keepDirect)
		if err != nil {
			return err
		}
		return a.say(message)
	}
	return cmd
}
