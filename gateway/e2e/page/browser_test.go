//go:build servers

package page

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/chromedp"

	"stationgate/gateway/e2e/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

var browser = sync.OnceValues(func() (context.Context, error) {
	path, err := exec.LookPath("chromium")
	if err != nil {
		return nil, err
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("hide-scrollbars", true),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), // it will not start as root otherwise
		chromedp.WSURLReadTimeout(rig.Patience))
	ctx, stop := chromedp.NewExecAllocator(context.Background(), options...)
	rig.AtExit(stop)
	ctx, closeBrowser := chromedp.NewContext(ctx)
	rig.AtExit(closeBrowser)
	return ctx, chromedp.Do(ctx)
})

// A tab shows one daemon's page.
type tab struct {
	t   *testing.T
	ctx context.Context //nolint:containedctx // it is the handle of the tab
	url string
}

// open starts a daemon, and opens its page. The test fails if the page's script throws.
func open(t *testing.T, config string) (*rig.Daemon, *tab) {
	t.Helper()
	address := rig.Loopback(rig.FreePort())
	d := rig.NewDaemon(t, fmt.Sprintf("[admin]\nlisten = %q\n%s", address, config)).Start()
	d.WaitStatus("the page", func(s rig.Status) bool { return strings.Contains(s.JSON, address) })
	parent, err := browser()
	rig.Must(t, err)
	ctx, closeTab := chromedp.NewContext(parent)
	messages := chromedp.Console(ctx)
	var listening sync.WaitGroup
	listening.Go(func() {
		for m, err := range messages {
			if err != nil {
				return
			}
			if m.IsException() || m.Source == "security" {
				t.Errorf("the browser says: %v", m)
			}
		}
	})
	t.Cleanup(func() { closeTab(); listening.Wait() })
	return d, &tab{t: t, ctx: ctx, url: "http://" + address + "/"}
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, rig.Patience)
	defer cancel()
	rig.Must(b.t, chromedp.Do(ctx, steps...))
}

func (b *tab) load(query string) {
	b.t.Helper()
	b.do(chromedp.EmulateViewport(1200, 900), chromedp.Navigate(b.url+query))
	b.holds(`document.querySelector("main.fresh")`)
}

// holds waits until a JavaScript expression is true.
func (b *tab) holds(expression string) {
	b.t.Helper()
	rig.Eventually(b.t, expression, func() bool {
		ok, _ := chromedp.Run(b.ctx, chromedp.Evaluate[bool]("Boolean("+expression+")")) // it fails in mid-navigation
		return ok
	})
}

func (b *tab) shows(selector string, phrases ...string) {
	b.t.Helper()
	for _, phrase := range phrases {
		b.holds(fmt.Sprintf("document.querySelector(%q)?.innerText.includes(%q)", selector, phrase))
	}
}

// fits checks that nothing sticks out sideways, on a desktop or a phone.
func (b *tab) fits(name string) {
	b.t.Helper()
	for _, width := range []int64{360, 1200} {
		b.do(chromedp.EmulateViewport(width, 900))
		b.holds(fmt.Sprintf("innerWidth === %d && document.documentElement.scrollWidth <= innerWidth", width))
		if dir := os.Getenv("STATIONGATE_SCREENSHOTS"); dir != "" {
			picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
			rig.Must(b.t, err)
			rig.Must(b.t, os.WriteFile(filepath.Join(dir, fmt.Sprintf("%s-%d.png", name, width)), picture, 0o600))
		}
	}
}
