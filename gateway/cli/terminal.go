package cli

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) } //nolint:gosec // a descriptor fits

// say tells the person something, on stderr: stdout is for data.
func say(cmd *cobra.Command, format string, args ...any) {
	fmt.Fprintln(cmd.ErrOrStderr(), printableLines(fmt.Sprintf(format, args...)))
}

// interruptible returns a context that Ctrl-C or SIGTERM ends, so that the command can finish tidily.
func interruptible(cmd *cobra.Command) (context.Context, context.CancelFunc) {
	return signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
}

// prompt asks one question after another.
type prompt struct {
	cmd     *cobra.Command
	answers *bufio.Scanner
}

func newPrompt(cmd *cobra.Command) prompt { return prompt{cmd, bufio.NewScanner(cmd.InOrStdin())} }

// ask returns the answer, which is empty when there is no more input.
func (p prompt) ask(question string) string {
	fmt.Fprint(p.cmd.ErrOrStderr(), question, " ")
	if !p.answers.Scan() || !isTerminal(os.Stdin) {
		fmt.Fprintln(p.cmd.ErrOrStderr())
	}
	return strings.TrimSpace(p.answers.Text())
}
