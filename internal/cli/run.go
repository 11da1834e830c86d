package cli

import (
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/cpvip/cpvip/internal/daemon"
	"github.com/cpvip/cpvip/internal/hostroute"
	"github.com/cpvip/cpvip/internal/statedir"
)

func (a *app) runCommand() *cobra.Command {
	var checkRestart bool
	var guardedRoutes string
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Run the daemon, in the foreground",
		Long: `Run the daemon, which shares the VIP with the other nodes and balances its
services. With no vip in the config it is only a load balancer, and needs no
privileges.

SIGHUP reloads the config. SIGTERM hands the VIP over and exits 0.
The log goes to standard error.`,
		GroupID: groupOperate,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if checkRestart {
				return daemon.CheckRestart(cmd.Context(), a.configPath, a.Stdin, a.Stdout)
			}
			if guardedRoutes != "" {
				signal.Ignore(syscall.SIGHUP)
				return hostroute.RunGuard(cmd.Context(), guardedRoutes)
			}
			hangups := make(chan os.Signal, 1)
			signal.Notify(hangups, syscall.SIGHUP)
			defer signal.Stop(hangups)
			// The daemon keeps running if the reader of its log exits.
			signal.Ignore(syscall.SIGPIPE)

			// The balancer leaves one processor to the election, and should still relay on every core.
			if cores := runtime.GOMAXPROCS(0); cores > 1 {
				defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(cores + 1))
			}

			return daemon.Run(cmd.Context(), daemon.Options{
				ConfigPath:       a.configPath,
				NodeName:         a.nodeName,
				SocketPath:       a.socketPath,
				SocketOptional:   a.socketPath == defaultSocketPath,
				StateDir:         a.stateDir,
				StateDirOptional: a.stateDir == statedir.Default,
				Log:              a.Stderr,
				LogIsTerminal:    isTerminal(a.Stderr),
				Hangups:          hangups,
			})
		},
	}
	cmd.Flags().BoolVar(&checkRestart, daemon.CheckRestartFlag, false, "say whether this program could take over from a running daemon")
	cmd.Flags().Lookup(daemon.CheckRestartFlag).Hidden = true
	cmd.Flags().StringVar(&guardedRoutes, hostroute.GuardFlag, "", "remove these routes when the VIP's lease ends")
	cmd.Flags().Lookup(hostroute.GuardFlag).Hidden = true
	return cmd
}
