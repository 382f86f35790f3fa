package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"stationgate/gateway/admin"
	"stationgate/plugins"
)

const pullBatch = 500

var errEnough = errors.New("as many as were asked for")

func tailCommand() *cobra.Command {
	var t tail
	cmd := &cobra.Command{
		Use:   "tail",
		Short: "Follow bulletins as they come in",
		Long: `Print each bulletin as it is accepted, until Ctrl-C.

With --sink, read a pull sink instead: print, as JSON lines, all that it is owed and all that
follows. Each bulletin counts as delivered once it is written, so the next run goes on from there.
A program that must confirm each one itself should use the admin socket's fetch and ack.`,
		Example: `  stationgate tail
  stationgate tail --kind 'surface-*' --json
  stationgate tail --sink archive >> archive.jsonl`,
		Args: cobra.NoArgs,
		RunE: withDaemon(func(cmd *cobra.Command, client *admin.Client, _ []string) (err error) {
			t.out = cmd.OutOrStdout()
			if t.sink != "" {
				err = t.pull(cmd, client)
			} else {
				err = client.Follow(cmd.Context(), t.kinds, t.print)
			}
			if errors.Is(err, errEnough) {
				return nil
			}
			return err
		}),
	}
	cmd.Flags().StringSliceVar(&t.kinds, "kind", nil, "only these `kinds`; wildcards work")
	cmd.Flags().BoolVar(&t.asJSON, "json", false, "print each envelope, with its body, as a JSON line")
	cmd.Flags().StringVar(&t.sink, "sink", "", "read the pull sink of this `name`, from its durable cursor")
	cmd.Flags().IntVarP(&t.count, "count", "n", 0, "stop after `n` bulletins")
	cmd.MarkFlagsMutuallyExclusive("sink", "kind")
	return cmd
}

type tail struct {
	kinds  []string
	asJSON bool
	sink   string
	count  int

	out     io.Writer
	printed int
}

func (t *tail) print(line []byte) error {
	if !t.asJSON {
		var e plugins.Envelope
		if err := e.UnmarshalJSON(line); err != nil {
			return err
		}
		line = []byte(summary(&e) + "\n")
	}
	if _, err := t.out.Write(line); err != nil {
		return err
	}
	if t.printed++; t.printed == t.count {
		return errEnough
	}
	return nil
}

func summary(e *plugins.Envelope) string {
	text := excerpt(string(e.Body), 44)
	for _, h := range e.Headers {
		if h.Name == plugins.AuxPrefix+"held" {
			text = "HELD: " + h.Value
		}
	}
	return printable(fmt.Sprintf("%s  %-16s  %s  %5d B  %s", e.Get(plugins.OBSTime), e.Kind, e.Get(plugins.IIIII), len(e.Body), text))
}

func (t *tail) pull(cmd *cobra.Command, client *admin.Client) error {
	for t.count <= 0 || t.printed < t.count {
		// A sink is away for a moment at a start or a reload.
		if err := t.pullOnce(cmd, client); errors.Is(err, admin.ErrUnavailable) {
			time.Sleep(200 * time.Millisecond)
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (t *tail) pullOnce(cmd *cobra.Command, client *admin.Client) error {
	most := pullBatch
	if t.count > 0 {
		most = min(most, t.count-t.printed)
	}
	var written []string
	err := client.Fetch(cmd.Context(), t.sink, most, 5*time.Minute, func(line []byte) error {
		// The UUID is the first member, under whatever name the sink gives it.
		tokens := json.NewDecoder(bytes.NewReader(line))
		var value json.Token
		for range 3 { // the brace, the name, the value
			value, _ = tokens.Token() // the daemon wrote it
		}
		written = append(written, fmt.Sprint(value))
		_, err := t.out.Write(line)
		return err
	})
	if err != nil || len(written) == 0 {
		return err
	}
	// What goes to a file is delivered only once it is on disk. Pipes and terminals cannot sync.
	if err := os.Stdout.Sync(); err != nil && !errors.Is(err, syscall.EINVAL) {
		return err
	}
	t.printed += len(written)
	return client.Acknowledge(cmd.Context(), t.sink, written)
}
