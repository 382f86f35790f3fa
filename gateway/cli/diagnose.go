package cli

import (
	"archive/zip"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2"
	"github.com/spf13/cobra"

	"stationgate/gateway/admin"
	"stationgate/gateway/config"
	"stationgate/gateway/stored"
	"stationgate/plugins"
)

const heldSamples, heldSampleBytes = 30, 16 << 10

func diagnoseCommand() *cobra.Command {
	var output string
	cmd := &cobra.Command{
		Use:   "diagnose",
		Short: "Write one archive for support",
		Long: `Write a zip file with the version, the status, the config without its secrets, the recent log
and the newest held bulletins. It works with the daemon stopped too, and says what it could not get.`,
		Example: `  sudo stationgate diagnose
  sudo stationgate diagnose --output /media/usb/57494.zip`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, problems, err := config.LoadAnyway(configPath(cmd), builtIn(cmd))
			if err != nil {
				return err
			}
			tree, scrub := cfg.Redacted()
			files := gather(cmd, tree, problems)
			path := cmp.Or(output, "stationgate-"+time.Now().UTC().Format("20060102-150405")+".zip")
			if err := writeArchive(path, files, scrub); err != nil {
				return err
			}
			say(cmd, "%sWrote %s. It holds observations, host names and paths, but no password.", scrub.Replace(files["missing.txt"]), printable(path))
			return nil
		},
	}
	cmd.Flags().StringVarP(&output, "output", "o", "", "the `file` to write; by default one in this folder, named after the time")
	return cmd
}

// gather returns the archive's files by name. What it cannot get is listed in missing.txt.
func gather(cmd *cobra.Command, settings map[string]any, problems config.Problems) map[string]string {
	files := map[string]string{"version.txt": versionLine(cmd)}
	add := func(name string, text []byte, err error) {
		if err != nil {
			files["missing.txt"] += fmt.Sprintf("Left out %s: %v\n", name, err)
		} else {
			files[name] = string(text)
		}
	}
	text, err := toml.Marshal(settings)
	add("config.toml", text, err)
	for _, p := range problems {
		// A problem's text can quote a value, and a value in the wrong place may be a password.
		files["config-problems.txt"] += fmt.Sprintf("line %d has a problem; `stationgate check` says which\n", p.Line)
	}

	status, err := askStatus(cmd)
	text, _ = json.MarshalIndent(status, "", "  ") // it came as JSON
	add("status.json", text, err)
	err = withDaemon(func(cmd *cobra.Command, client *admin.Client, _ []string) error {
		log, err := client.RecentLog(cmd.Context())
		text = []byte(log)
		return err
	})(cmd, nil)
	add("log.txt", text, err)

	ctx, cancel := context.WithTimeout(cmd.Context(), 20*time.Second)
	defer cancel()
	text, err = exec.CommandContext(ctx, "journalctl", "--unit=stationgate", "--lines=3000", "--no-pager", "--quiet", "--output=short-iso").Output()
	add("journal.txt", text, err)

	var list bytes.Buffer
	err = readSpool(cmd, func(client *admin.Client) error {
		return client.Export(cmd.Context(), stored.Selection{Held: true, Newest: heldSamples}, func(line []byte) error {
			var e plugins.Envelope
			if err := e.UnmarshalJSON(line); err != nil {
				return err
			}
			// Each body is a file of its own, and not base64, so that it can be searched for secrets.
			files["held/"+e.Get(plugins.UUID)], e.Body = string(e.Body[:min(len(e.Body), heldSampleBytes)]), nil
			list.Write(append(e.AppendJSON(nil), '\n'))
			return nil
		})
	})
	add("held.jsonl", list.Bytes(), err)
	return files
}

// writeArchive writes a new file that only its owner can read.
func writeArchive(path string, files map[string]string, scrub *strings.Replacer) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	archive := zip.NewWriter(file)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		w, createErr := archive.CreateHeader(&zip.FileHeader{Name: name, Method: zip.Deflate, Modified: time.Now()})
		if err = errors.Join(err, createErr); err == nil {
			_, err = scrub.WriteString(w, files[name])
		}
	}
	return errors.Join(err, archive.Close(), file.Sync(), file.Close())
}
