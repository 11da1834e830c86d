package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/cpvip/cpvip/internal/admin"
)

func (a *app) handoverCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "handover [NODE]",
		GroupID: groupOperate,
		Short:   "Move the VIP to another node",
		Long: `Move the VIP to NODE, or to the successor (the standby that is next in line),
and return once it has moved. Open connections are reset, so that their clients
reconnect at once. Those that are forwarded directly go on.`,
		Args:              optionalName,
		ValidArgsFunction: a.completeMember,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.control(cmd.Context(), 0, func(ctx context.Context, daemon *admin.Client) (string, error) {
				return daemon.Handover(ctx, cmd.Flags().Arg(0))
			})
		},
	}
}
