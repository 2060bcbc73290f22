package cli

import (
	"cmp"

	"github.com/spf13/cobra"

	"github.com/belfry-alerts/belfry/internal/scaffold"
)

func (a *app) pluginCommand() *cobra.Command {
	const example = "  belfry plugin new sms --sdk path/to/belfry"
	var sdk, dir string
	create := &cobra.Command{
		Use: "new NAME", Short: "Write the Go module of a notifier plugin, with its test and its rules", Args: arguments(1, 1), Example: example,
		RunE: func(_ *cobra.Command, args []string) error {
			dir = cmp.Or(dir, args[0])
			if err := scaffold.Write(dir, args[0], sdk); err != nil {
				return err
			}
			a.out.block("", scaffold.NextSteps(dir, sdk))
			return nil
		},
	}
	create.Flags().StringVar(&sdk, "sdk", "", "the `PATH` of a checkout of Belfry to build against")
	create.Flags().StringVar(&dir, "dir", "", "the folder to write to, if not NAME")
	cmd := &cobra.Command{
		Use: "plugin", Short: "Start a plugin of your own", Args: arguments(0, 0), Example: example,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(create)
	return cmd
}
