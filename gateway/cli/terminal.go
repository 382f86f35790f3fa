package cli

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	"golang.org/x/text/runes"
	"golang.org/x/text/transform"
)

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) } //nolint:gosec // a descriptor fits

// isTerminalControl reports whether a terminal would act on r rather than show it.
func isTerminalControl(r rune) bool {
	return unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)
}

// guarded keeps control characters from a terminal, whatever is written: JSON, for one, leaves some
// raw. A file or a pipe gets every byte.
func guarded(f *os.File) io.Writer {
	if !isTerminal(f) {
		return f
	}
	return transform.NewWriter(f, runes.Map(func(r rune) rune {
		if isTerminalControl(r) && r != '\n' && r != '\t' {
			return utf8.RuneError
		}
		return r
	}))
}

// printable spells out control characters and stray bytes, as \x1b or \r.
func printable(s string) string {
	var out strings.Builder
	for s != "" {
		r, size := utf8.DecodeRuneInString(s)
		if isTerminalControl(r) || r == utf8.RuneError && size == 1 {
			out.WriteString(strings.Trim(strconv.QuoteToASCII(s[:size]), `"`))
		} else {
			out.WriteString(s[:size])
		}
		s = s[size:]
	}
	return out.String()
}

// printableLines is printable for text of several lines.
func printableLines(s string) string {
	lines := strings.Split(strings.TrimRight(s, "\r\n"), "\n")
	for i, line := range lines {
		lines[i] = printable(strings.TrimSuffix(line, "\r"))
	}
	return strings.Join(lines, "\n")
}

// excerpt is the start of s, on one line.
func excerpt(s string, width int) string {
	s = strings.TrimSpace(s)
	text := []rune(printable(s[:min(len(s), (width+1)*utf8.UTFMax)]))
	if len(text) > width {
		return string(text[:width-3]) + "..."
	}
	return string(text)
}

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

// showProgress keeps a line on a terminal up to date with what describe says, from another
// goroutine, until stop is called. Short work shows nothing.
func showProgress(describe func() string) (stop func()) {
	if !isTerminal(os.Stderr) {
		return func() {}
	}
	const clearLine = "\r\x1b[K"
	done := make(chan struct{})
	go func() {
		for start, erase := time.Now(), ""; ; erase = clearLine {
			select {
			case <-time.After(400 * time.Millisecond):
				fmt.Fprintf(os.Stderr, "%s%s, %s", clearLine, describe(), roughDuration(time.Since(start)))
			case <-done:
				fmt.Fprint(os.Stderr, erase)
				done <- struct{}{}
				return
			}
		}
	}()
	return func() { done <- struct{}{}; <-done }
}

// working is showProgress for work that has no count to show.
func working(what string) (stop func()) { return showProgress(func() string { return what }) }

// countProgress shows how many bulletins are done, unless they are scrolling by anyway.
func countProgress(verb string, show bool) (done *atomic.Int64, stop func()) {
	done = new(atomic.Int64)
	if !show {
		return done, func() {}
	}
	return done, showProgress(func() string { return verb + " " + counted(done.Load(), "bulletin") })
}
