package cli

import (
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"stationgate/plugins/bulletin"
)

// openArgument opens a file that was named on the command line, where "-" is standard input.
func openArgument(cmd *cobra.Command, path string) (io.ReadCloser, bulletin.Source, error) {
	if path == "-" {
		return io.NopCloser(cmd.InOrStdin()), bulletin.Source{Time: time.Now()}, nil
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, bulletin.Source{}, err
	}
	info, err := f.Stat()
	if err != nil {
		f.Close()
		return nil, bulletin.Source{}, err
	}
	source := bulletin.Source{Name: filepath.Base(path), Time: info.ModTime()}
	if info.Mode().IsRegular() {
		source.Content = io.NewSectionReader(f, 0, info.Size())
	}
	return f, source, nil
}
