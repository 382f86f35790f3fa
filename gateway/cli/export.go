package cli

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"

	"stationgate/gateway/admin"
)

func exportCommand() *cobra.Command {
	var (
		chosen selection
		path   string
	)
	cmd := &cobra.Command{
		Use:   "export",
		Short: "Write stored bulletins out, with their envelopes",
		Long: `Write stored bulletins as JSON lines, each with its envelope and body. The centre's receiver takes
them with "stationgate submit". Exporting changes nothing: what was owed is still owed.
It also works while the daemon is stopped.`,
		Example: `  stationgate export --owed --output /media/usb/57494.jsonl
  stationgate export --kind surface-hourly --from 2027-01-01 | jq -r .body`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := chosen.resolve(cmd); err != nil {
				return err
			}
			n, err := export(cmd, chosen, path)
			if err == nil {
				say(cmd, "Exported %s.", counted(n, "bulletin"))
			}
			return err
		},
	}
	chosen.addFlags(cmd)
	cmd.Flags().StringVarP(&path, "output", "o", "", "write to this new `file`, whole and synced, instead of stdout")
	return cmd
}

func exportTo(cmd *cobra.Command, chosen selection, w io.Writer, progress bool) (n int64, err error) {
	err = readSpool(cmd, func(client *admin.Client) error {
		out := bufio.NewWriterSize(w, 256<<10)
		exported, stop := countProgress("Exported", progress)
		defer stop()
		err := client.Export(cmd.Context(), chosen.Selection, func(line []byte) error {
			n = exported.Add(1)
			_, err := out.Write(line)
			return err
		})
		if err != nil {
			return err
		}
		return out.Flush()
	})
	return n, err
}

// export writes to stdout, or to a new file. It returns only once a USB stick can be pulled out.
func export(cmd *cobra.Command, chosen selection, path string) (int64, error) {
	if path == "" || path == "-" {
		return exportTo(cmd, chosen, cmd.OutOrStdout(), !isTerminal(os.Stdout))
	}
	if _, err := os.Lstat(path); err == nil {
		return 0, fmt.Errorf("%s exists, and may be an export that has yet to be handed in; choose another name", path)
	}
	ctx, stop := interruptible(cmd)
	defer stop()
	cmd.SetContext(ctx)
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return 0, err
	}
	defer dir.Close()
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(dir.Name()), renameio.WithPermissions(0o644))
	if err != nil {
		return 0, err
	}
	n, err := exportTo(cmd, chosen, file, true)
	if err == nil {
		defer working("Syncing")()
		err = errors.Join(file.CloseAtomicallyReplace(), dir.Sync())
	}
	return n, errors.Join(err, file.Cleanup())
}
