package cli

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"stationgate/gateway/bundle"
	"stationgate/gateway/config"
	"stationgate/gateway/envelope"
	"stationgate/plugins"
	"stationgate/plugins/bulletin"
)

func inspectCommand() *cobra.Command {
	var in inspection
	var input string
	cmd := &cobra.Command{
		Use:   "inspect FILE...",
		Short: "Show how files would be framed and labelled",
		Long: `Print the envelope of each bulletin in the files, as a line of JSON. "-" is stdin. Nothing is sent,
and neither a config nor a daemon is needed.

A file is one bulletin, known by its name, unless --format cuts several out of it. What would be held
goes to stderr with its reason, and makes the exit status 1. A file that holds a bundle is unpacked.`,
		Example: `  stationgate inspect Z_SURF_I_57494_20270101080000_O_AWS_FTM.txt
  stationgate inspect --format cma capture.txt | jq -r .OBSTime
  stationgate inspect --format toa5 --timezone +02:00 --body Hourly.dat
  stationgate inspect --format custom --start '\x02' --end '\x03' capture.bin
  stationgate inspect --input isos META_57494.xml`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, paths []string) error {
			in.cmd = cmd
			if err := in.configure(input); err != nil {
				return err
			}
			return in.run(paths)
		},
	}
	flags, s := cmd.Flags(), &in.settings
	flags.SortFlags = false
	flags.StringVar(&s.Format, "format", "", "cut bulletins of this `format` out of each file: "+strings.Join(bulletin.Formats(), ", "))
	flags.StringVar(&s.Timezone, "timezone", "", "the `zone` of the times inside bulletins, such as Asia/Shanghai or +08:00")
	flags.BoolVar(&in.body, "body", false, "print each body too")
	flags.StringVar(&s.Checksum, "checksum", "verify", "verify or ignore")
	flags.StringVar(&s.Start, "start", "", "the start `marker` of the custom format; escapes such as \\x02 work")
	flags.StringVar(&s.End, "end", "", "its end `marker`")
	flags.StringVar(&s.Pattern, "pattern", "", "a `regexp` that captures station, time and device, for lines and custom")
	flags.StringVar(&s.TimeLayout, "time-layout", "", "the `layout` of that time (default yyyyMMddHHmmss)")
	flags.StringVar(&input, "input", "", "take all settings from the input of this `name` in the config")
	for _, name := range []string{"format", "timezone", "checksum", "start", "end", "pattern", "time-layout"} {
		cmd.MarkFlagsMutuallyExclusive("input", name)
	}
	return cmd
}

// An inspection prints the envelopes of some files.
type inspection struct {
	cmd      *cobra.Command
	settings bulletin.Settings
	body     bool

	previewer plugins.Previewer
	sealer    *envelope.Sealer
	out       *bufio.Writer
	done      *atomic.Int64
	faulty    bool
}

func (in *inspection) configure(input string) (err error) {
	cfg := config.Default()
	if input != "" || in.cmd.Flags().Changed("config") {
		if cfg, err = loadConfig(in.cmd); err != nil {
			return err
		}
	}
	in.sealer = envelope.NewInputSealer(cfg, input)
	if input != "" {
		chosen, found := cfg.Inputs[input]
		if !found {
			return fmt.Errorf("the config has no input %q; %s", input, config.Suggest(input, slices.Sorted(maps.Keys(cfg.Inputs))))
		}
		if in.previewer, found = chosen.Plugin.(plugins.Previewer); !found {
			return fmt.Errorf("the input %q is of type %s, which frames its bulletins itself", input, chosen.Type)
		}
		return nil
	}
	for _, marker := range []*string{&in.settings.Start, &in.settings.End} {
		text, err := strconv.Unquote(`"` + strings.NewReplacer(`"`, `\"`, "\n", `\n`).Replace(*marker) + `"`)
		if err != nil {
			return fmt.Errorf(`the marker %s has a bad escape; write them as \r, \n, \x02 or \\`, *marker)
		}
		*marker = text
	}
	in.previewer = in.settings
	return in.settings.Validate()
}

func (in *inspection) run(paths []string) error {
	in.out = bufio.NewWriterSize(in.cmd.OutOrStdout(), 64<<10)
	var stop func()
	in.done, stop = countProgress("Inspected", !isTerminal(os.Stdout))
	defer stop()
	for _, path := range paths {
		err := in.file(path)
		if outErr := in.out.Flush(); outErr != nil {
			return outErr
		}
		if pathErr, ok := errors.AsType[*os.PathError](err); ok {
			err = pathErr.Err
		}
		if err != nil {
			in.faulty = true
			say(in.cmd, "%s: %v", printable(path), err)
		}
	}
	if in.faulty {
		return &exitError{code: 1}
	}
	return nil
}

func (in *inspection) file(path string) error {
	now := time.Now()
	content, source, err := openArgument(in.cmd, path)
	if err != nil {
		return err
	}
	defer content.Close()
	buffered := bufio.NewReader(content)
	if start, _ := buffered.Peek(4); bundle.Is(start) { // A failed read fails again below.
		if err := in.bundle(buffered, now); err != nil {
			return fmt.Errorf("the bundle cannot be unpacked: %w", err)
		}
		return nil
	}
	text := io.Reader(buffered)
	if file, ok := content.(*os.File); ok && source.Content != nil { // Formats read ahead in a regular file, to date its bulletins.
		if _, err := file.Seek(0, io.SeekStart); err != nil {
			return err
		}
		text = file
	}
	var noise, firstNoise int64
	show := func(b plugins.Bulletin, at int64) error { return in.show(b, path, at, now) }
	err = in.previewer.Preview(text, source.Name, source.Time, show, func(at int64, n int) {
		if noise == 0 {
			firstNoise = at
		}
		noise += int64(n)
	})
	if err == nil && noise > 0 {
		say(in.cmd, "%s: %s outside any bulletin, the first at byte %d", printable(path), counted(noise, "byte"), firstNoise)
	}
	return err
}

// bundle prints the envelopes in a file that holds one bundle.
func (in *inspection) bundle(file io.Reader, now time.Time) error {
	packed, err := io.ReadAll(io.LimitReader(file, bundle.MaxUnpacked+1))
	if err != nil {
		return err
	} else if len(packed) > bundle.MaxUnpacked {
		return bundle.ErrTooLarge
	}
	bulletins, err := new(bundle.Reader).Read(packed)
	printer := envelope.NewPrinter(envelope.Style{})
	for i := 0; i < len(bulletins) && err == nil; i++ {
		in.done.Add(1)
		err = in.print(printer.Print(&bulletins[i].Sealed, bulletins[i].Ticket, now))
	}
	return err
}

func (in *inspection) show(b plugins.Bulletin, path string, at int64, now time.Time) error {
	in.done.Add(1)
	e, held := in.sealer.Preview(b, now)
	if held != "" {
		in.faulty = true
		err := in.out.Flush() // so that a terminal shows both streams in order
		say(in.cmd, "%s: byte %d: would be held: %s", printable(path), at, printable(held))
		return err
	}
	return in.print(e)
}

func (in *inspection) print(e plugins.Envelope) error {
	if !in.body {
		e.Body = nil
	}
	_, err := in.out.Write(append(e.AppendJSON(in.out.AvailableBuffer()), '\n'))
	return err
}
