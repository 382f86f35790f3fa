package cli

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"stationgate/gateway/admin"
	"stationgate/plugins"
	"stationgate/plugins/bulletin"
)

func monitorCommand() *cobra.Command {
	var hex bool
	cmd := &cobra.Command{
		Use:   "monitor INPUT",
		Short: "Show the bytes on a line, and what becomes of them",
		Long: `Show what an input reads (<) and writes (>), and what becomes of it (=), until Ctrl-C. Times are UTC.
The daemon keeps the port, and never waits for this command.

Control bytes are spelt out, as \r or \x1b. Bytes that are not text are shown in hex.`,
		Example: `  stationgate monitor aws
  stationgate monitor aws --hex > line.txt`,
		Args: cobra.ExactArgs(1),
		RunE: withDaemon(func(cmd *cobra.Command, client *admin.Client, args []string) error {
			ctx, stop := interruptible(cmd)
			defer stop()
			err := client.Monitor(ctx, args[0], func(e plugins.Event) error { return printEvent(cmd.OutOrStdout(), e, hex) })
			if ctx.Err() != nil {
				return nil
			}
			return err
		}),
	}
	cmd.Flags().BoolVar(&hex, "hex", false, "show all bytes in hex")
	return cmd
}

func printEvent(out io.Writer, e plugins.Event, hex bool) error {
	const hexRow = 32
	mark, rows := "<", []string{}
	if e.Type == plugins.EventWritten {
		mark = ">"
	}
	switch {
	case e.Type == plugins.EventNote:
		mark, rows = "=", append(rows, printable(e.Note))
	case hex || !bulletin.Readable(e.Data):
		for row := range slices.Chunk(e.Data, hexRow) {
			rows = append(rows, fmt.Sprintf("hex % x", row))
		}
	default:
		for row := range strings.Lines(string(e.Data)) {
			rows = append(rows, printable(strings.ReplaceAll(row, `\`, `\\`)))
		}
	}
	prefix := e.Time.UTC().Format("15:04:05.000 ") + mark + " "
	_, err := io.WriteString(out, prefix+strings.Join(rows, "\n"+prefix)+"\n")
	return err
}
