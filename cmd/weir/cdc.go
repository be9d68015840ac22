package main

import "github.com/spf13/cobra"

func cdcCommand(c *cli) *cobra.Command {
	return group("cdc", "Keep topics equal to a database's tables",
		cdcPostgresCommand(c),
		cdcDebeziumCommand(c),
		cdcVerifyCommand(c),
		cdcRemoveCommand(c),
	)
}
