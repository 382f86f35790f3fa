package cli

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"stationgate/gateway/admin"
	"stationgate/plugins"
	"stationgate/plugins/bulletin"
)

func submitCommand() *cobra.Command {
	var settings bulletin.Settings
	cmd := &cobra.Command{
		Use:   "submit FILE...",
		Short: "Hand in files, or an export from another gateway",
		Long: `Hand files to the running daemon, which accepts and delivers them like any others. "-" is stdin.

A file is one bulletin, known by its name, unless --format cuts several out of it. An export is
recognised by itself: its bulletins keep their envelopes and UUIDs, and handing it in twice sends
each once. Carry another station's export to the centre's receiver: a neighbour's gateway may not
send for it. The exit status is 1 if anything was held or could not be read, or if a sink is seen
to refuse an export.`,
		Example: `  stationgate submit Z_SURF_I_57494_20270101080000_O_AWS_FTM.txt
  stationgate submit --format cma capture.txt
  stationgate submit /media/usb/57494.jsonl`,
		Args:    cobra.MinimumNArgs(1),
		PreRunE: func(*cobra.Command, []string) error { return settings.Validate() },
		RunE: withDaemon(func(cmd *cobra.Command, client *admin.Client, paths []string) (failed error) {
			var taken admin.Extent
			carried := false
			for _, path := range paths {
				s := submission{cmd: cmd, client: client, settings: settings}
				err := s.file(path)
				if s.report(path, err); err != nil || s.Held > 0 || s.Bad > 0 {
					failed = &exitError{code: 1}
				}
				for station := range s.Taken.Stations {
					taken.Add(station, s.Taken.From)
					taken.Add(station, s.Taken.To)
				}
				carried = carried || s.isExport
			}
			if refused := watchDelivery(cmd, client, taken, carried); refused && carried {
				return &exitError{code: 1}
			}
			return failed
		}),
	}
	cmd.Flags().StringVar(&settings.Format, "format", "", "cut bulletins of this `format` out of each file: cma, gts, bufr, toa5, wxt, nmea or lines")
	cmd.Flags().StringVar(&settings.Timezone, "timezone", "", "the `zone` of the times inside bulletins, such as Asia/Shanghai or +08:00")
	cmd.Flags().StringVar(&settings.Kind, "kind", "", "the `kind` to give them, instead of what the name or format says")
	return cmd
}

// A submission is the handing in of one file.
type submission struct {
	cmd      *cobra.Command
	client   *admin.Client
	settings bulletin.Settings
	admin.Outcome
	isExport bool

	source io.Reader
	read   atomic.Int64

	batch      []plugins.Bulletin
	batchBytes int
}

func (s *submission) Read(p []byte) (int, error) {
	n, err := s.source.Read(p)
	s.read.Add(int64(n))
	return n, err
}

func (s *submission) file(path string) error {
	f, source, err := openArgument(s.cmd, path)
	if err != nil {
		return err
	}
	defer f.Close()
	s.source = f
	defer showProgress(func() string { return "Read " + plugins.Size(s.read.Load()).String() })()
	content := bufio.NewReaderSize(s, 64<<10)
	start, err := content.Peek(content.Size())
	switch {
	case len(start) == 0 && errors.Is(err, io.EOF):
		return errors.New("it is empty")
	case len(start) == 0:
		return err
	case isExport(start):
		s.isExport = true
		s.Outcome, err = s.client.Import(s.cmd.Context(), transform.NewReader(content, unicode.BOMOverride(transform.Nop)))
		return err
	}
	if err := s.settings.Read(content, source, s.add); err != nil {
		return err
	}
	return s.flush()
}

// add puts a piece in the batch if it is a bulletin, and hands the batch in once that is full.
func (s *submission) add(p bulletin.Piece) error {
	if p.Class != bulletin.Frame {
		return nil
	}
	b := p.Bulletin
	b.Body = bytes.Clone(b.Body)
	if s.Taken.Add(b.Station, cmp.Or(b.Observed, time.Now())); b.Observed.IsZero() {
		s.Taken.Add(b.Station, time.Now().Add(time.Hour)) // It gets the time of its arrival, which is yet to come.
	}
	if s.batch, s.batchBytes = append(s.batch, b), s.batchBytes+len(b.Body)+256; s.batchBytes < admin.BatchBytes {
		return nil
	}
	return s.flush()
}

// isExport knows an export by the start of any early line, so that a damaged first line does not
// turn all of it into one bulletin.
func isExport(start []byte) bool {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), start) // it may end in mid-character
	for line := range bytes.Lines(text) {
		if bytes.HasPrefix(bytes.TrimSpace(line), []byte(`{"`)) && bytes.Contains(line, []byte(`"UUID"`)) && bytes.Contains(line, []byte(`"DataID"`)) {
			return true
		}
	}
	return false
}

func (s *submission) flush() error {
	if len(s.batch) == 0 {
		return nil
	}
	receipt, err := s.client.Submit(s.cmd.Context(), s.batch)
	s.Add(receipt)
	s.batch, s.batchBytes = s.batch[:0], 0
	return err
}

func (s *submission) report(path string, err error) {
	path = printable(path)
	for _, problem := range s.Problems {
		say(s.cmd, "%s: %s", path, problem)
	}
	if err != nil {
		say(s.cmd, "%s: %v", path, err)
	}
	if err != nil && s.Accepted+s.Repeats+s.Held == 0 {
		return
	}
	text := grouped(s.Accepted) + " accepted"
	if s.Repeats > 0 {
		text += ", " + grouped(s.Repeats) + " already here"
	}
	if s.Held > 0 {
		text += ", " + grouped(s.Held) + " held (see `stationgate list --held`)"
	}
	if s.Bad > 0 {
		text += ", " + counted(s.Bad, "damaged line") + " left out"
	}
	say(s.cmd, "%s: %s.", path, text)
}
