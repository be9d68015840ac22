package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/weir/weir/changelog"
)

func backupCommand(c *cli) *cobra.Command {
	return &cobra.Command{
		Use:   "backup FOLDER",
		Short: "Write a consistent copy of an embedded log to a new folder",
		Long: `Write an embedded log to a new or empty folder, as of one commit, with every
checksum verified. It works beside a running app, and does not hold it up.

The folder is itself a log. To restore, stop the app, and put a copy of the
folder in place of the app's own.`,
		Example: `  weir --dir data backup backups/monday
  weir --dir backups/monday verify`,
		Args: cobra.ExactArgs(1),
		ValidArgsFunction: func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
			return nil, cobra.ShellCompDirectiveFilterDirs
		},
		RunE: c.withLog(reading, func(ctx context.Context, log *changelog.Log, args []string) error {
			b, err := while(c, "Backing up", func() (changelog.BackedUp, error) { return log.Backup(ctx, args[0]) })
			if err != nil {
				return err
			}
			return c.donef(b, "Backed up %s, with %s in %s, to %s.", count(b.Topics, "topic"), count(b.Records, "record"), size(b.Bytes), args[0])
		}),
	}
}
