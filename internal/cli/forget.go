package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/cpvip/cpvip/internal/admin"
)

func (a *app) forgetCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "forget NODE",
		GroupID: groupOperate,
		Short:   "Say that a member is gone for good",
		Long: `Make every node forget NODE (a name or an address), with its backends and its
drain, so that it no longer counts as missing. If it starts again, it is a member again.

A node that is alive, or is listed in peers, cannot be forgotten.`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 || args[0] == "" {
				return errors.New("name one node: `cpvip status` lists those that are missing")
			}
			return nil
		},
		ValidArgsFunction: a.completeMember,
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.control(cmd.Context(), 0, func(ctx context.Context, daemon *admin.Client) (string, error) {
				return daemon.Forget(ctx, args[0])
			})
		},
	}
}
