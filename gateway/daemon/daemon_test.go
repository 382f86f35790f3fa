package daemon

import (
	"context"
	"errors"
	"net"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestWatchdogIsFedOnlyWhileTheCoreAnswers(t *testing.T) {
	address := &net.UnixAddr{Net: "unixgram", Name: filepath.Join(t.TempDir(), "n")}
	systemd, err := net.ListenUnixgram("unixgram", address)
	if err != nil {
		t.Fatal(err)
	}
	defer systemd.Close()
	t.Setenv("NOTIFY_SOCKET", address.Name)
	t.Setenv("WATCHDOG_USEC", "15000")
	ctx, cancel := context.WithCancel(t.Context())
	asked := 0
	feedWatchdog(ctx, func(context.Context) error {
		if asked++; asked == 6 {
			cancel()
		}
		if asked > 2 {
			return errors.New("stuck")
		}
		return nil
	})
	notifySystemd("END")
	var heard []string
	for buffer := make([]byte, 64); len(heard) == 0 || heard[len(heard)-1] != "END"; {
		n, err := 0, systemd.SetDeadline(time.Now().Add(time.Minute))
		if err == nil {
			n, err = systemd.Read(buffer)
		}
		if err != nil {
			t.Fatal(err)
		}
		heard = append(heard, string(buffer[:n]))
	}
	if got := strings.Join(heard, " "); got != "WATCHDOG=1 WATCHDOG=1 END" {
		t.Errorf("systemd heard %s", got)
	}
}
