package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2"
	"github.com/spf13/cobra"

	"stationgate/plugins"
	"stationgate/plugins/host"
	"stationgate/plugins/plugintest"
)

func pluginCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "plugin", Short: "Tools for the authors of plugins", Args: cobra.NoArgs}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	cmd.AddCommand(pluginTestCommand())
	return cmd
}

// pluginTestFlags is the flags of "plugin test".
type pluginTestFlags struct {
	settings, readBack, feed  string
	secretFiles, env          []string
	input, unordered, resumes bool
	timeout                   time.Duration
}

func pluginTestCommand() *cobra.Command {
	var test pluginTestFlags
	cmd := &cobra.Command{
		Use:   "test [flags] -- PROGRAM [ARGUMENT...]",
		Short: "Check that a plugin keeps the contract",
		Long: "Runs a plugin as the gateway would, and says which promises it keeps. It needs no config and no daemon.\n" +
			"A sink is sent some thousands of made-up bulletins, so point it at a far side that is meant for tests.",
		Example: `  stationgate plugin test --settings '{ url = "tcp://localhost:1883" }' -- ./mqtt
  stationgate plugin test --input --feed 'date +%N | tee -a in.txt' -- python3 tail.py`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			checks, err := test.checks(args, slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil)))
			if err != nil {
				return err
			}
			return test.run(cmd.Context(), checks, cmd.OutOrStdout())
		},
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.StringVar(&test.settings, "settings", "{}", "the plugin's settings, as a TOML inline `table`")
	flags.StringArrayVar(&test.secretFiles, "secret-file", nil, "a setting to read from a file, as `name=path`")
	flags.StringArrayVar(&test.env, "env", nil, "a variable for the plugin's environment, as `name=value`")
	flags.StringVar(&test.readBack, "read-back", "", "a shell `command` that prints what a sink has stored, oldest first, as JSON lines")
	flags.BoolVar(&test.unordered, "unordered", false, "--read-back cannot tell the order of arrival")
	flags.BoolVar(&test.input, "input", false, "the plugin is an input, not a sink")
	flags.StringVar(&test.feed, "feed", "", "a shell `command` that gives an input a new bulletin, and prints its body or nothing")
	flags.BoolVar(&test.resumes, "resumes", false, "the input's source keeps what was not read")
	flags.DurationVar(&test.timeout, "timeout", 15*time.Second, "how long opening, and each answer, may take")
	return cmd
}

func (t *pluginTestFlags) program(command []string) (host.Program, error) {
	var parsed struct{ Settings map[string]any }
	if err := toml.Unmarshal([]byte("settings = "+t.settings), &parsed); err != nil {
		return host.Program{}, fmt.Errorf(`--settings must be like '{ path = "archive.db" }': %w`, err)
	}
	env, envErr := namedValues[string]("--env", t.env)
	secretFiles, filesErr := namedValues[plugins.File]("--secret-file", t.secretFiles)
	program := host.Program{Command: command, Settings: parsed.Settings, Env: env, SecretFiles: secretFiles, Leeway: 2 * time.Second}
	return program, errors.Join(envErr, filesErr)
}

func namedValues[V ~string](flag string, pairs []string) (map[string]V, error) {
	values := map[string]V{}
	for _, pair := range pairs {
		name, value, ok := strings.Cut(pair, "=")
		if !ok {
			return nil, fmt.Errorf("%s needs a name, then =, then its value", flag)
		}
		values[name] = V(value)
	}
	return values, nil
}

func (t *pluginTestFlags) checks(command []string, log *slog.Logger) ([]plugintest.Check, error) {
	program, err := t.program(command)
	switch {
	case err != nil:
		return nil, err
	case t.timeout <= 0:
		return nil, errors.New("--timeout must be more than 0")
	case t.input && (t.readBack != "" || t.unordered):
		return nil, errors.New("--read-back and --unordered are for a sink; leave out --input")
	case !t.input && (t.feed != "" || t.resumes):
		return nil, errors.New("--feed and --resumes are for an input; add --input")
	case t.input:
		suite := plugintest.InputSuite{Config: &host.InputConfig{Program: program}, Resumes: t.resumes, Patience: t.timeout, Log: log}
		if t.feed != "" {
			suite.Feed = func(ctx context.Context) ([]byte, error) { return shellOutput(ctx, t.feed) }
		}
		return suite.Checks(), nil
	}
	suite := plugintest.SinkSuite{Config: &host.SinkConfig{Program: program}, Unordered: t.unordered, Patience: t.timeout, Log: log}
	if t.readBack != "" {
		suite.ReadBack = t.stored
	}
	return suite.Checks(), nil
}

// shellOutput returns what a command prints, or nil if that is nothing.
func shellOutput(ctx context.Context, command string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", command)
	cmd.Stderr, cmd.WaitDelay = os.Stderr, time.Second
	out, err := cmd.Output()
	if len(out) == 0 {
		return nil, err
	}
	return out, err
}

func (t *pluginTestFlags) stored(ctx context.Context) ([]plugins.Envelope, error) {
	out, err := shellOutput(ctx, t.readBack)
	var stored []plugins.Envelope
	for lines := json.NewDecoder(bytes.NewReader(out)); err == nil && lines.More(); {
		var e plugins.Envelope
		if err := lines.Decode(&e); err != nil {
			return nil, fmt.Errorf("--read-back must print JSON objects whose values are strings: %w", err)
		}
		if e.Get(plugins.UUID) == "" {
			e.Headers = nil // the far side keeps only bodies
		}
		stored = append(stored, e)
	}
	return stored, err
}

func (t *pluginTestFlags) run(ctx context.Context, checks []plugintest.Check, out io.Writer) error {
	broken := 0
	for _, check := range checks {
		err := check.Run(ctx)
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.Is(err, plugintest.ErrCannotOpen):
			fmt.Fprintf(out, "FAIL  opens\n      %v\n", err)
			return errors.New("the plugin could not be tested")
		case err != nil:
			broken++
			fmt.Fprintf(out, "FAIL  %s\n      %v\n", check.Promise, err)
		default:
			fmt.Fprintf(out, "ok    %s\n", check.Promise)
		}
	}
	if broken > 0 {
		return fmt.Errorf("the plugin broke %d of %d promises", broken, len(checks))
	}
	fmt.Fprintln(out, "The plugin kept every promise that was checked.")
	if t.input && t.feed == "" {
		fmt.Fprintln(out, "What it hands in was not checked: add --feed.")
	} else if !t.input && t.readBack == "" {
		fmt.Fprintln(out, "What it stored was not checked: add --read-back.")
	}
	return nil
}
