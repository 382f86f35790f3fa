//go:build servers

package page

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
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

// phone is the width at which the page is tested.
const phone = 375

// A tab shows one daemon's page.
type tab struct {
	t   *testing.T
	ctx context.Context //nolint:containedctx // it is the handle of the tab
	url string
}

// open starts a daemon, and opens its page. The test runs in parallel, and fails if the page's script throws.
func open(t *testing.T, config string) (*rig.Daemon, *tab) {
	t.Helper()
	t.Parallel()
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
	b.do(chromedp.EmulateViewport(phone, 800), chromedp.Navigate(b.url+query))
	b.holds(`document.querySelector("main.fresh")`)
}

// inBothLanguages loads the page in each language and runs check, whose in picks the wording for that language.
func (b *tab) inBothLanguages(name, query string, check func(in func(english, chinese string) string)) {
	b.t.Helper()
	for i, language := range []string{"en", "zh"} {
		b.load("?lang=" + language + query)
		check(func(english, chinese string) string { return []string{english, chinese}[i] })
		b.fits(name + "-" + language)
	}
}

// edited puts a proxy before the daemon that edits its JSON answers. It is for states that take minutes or days to reach.
func (b *tab) edited(edits map[string]func(answer any) any) {
	daemon, err := url.Parse(b.url)
	rig.Must(b.t, err)
	proxy := httputil.NewSingleHostReverseProxy(daemon)
	proxy.ModifyResponse = func(r *http.Response) error {
		edit := edits[r.Request.URL.Path]
		if edit == nil {
			return nil
		}
		var answer any
		err := errors.Join(json.NewDecoder(r.Body).Decode(&answer), r.Body.Close())
		if err == nil {
			var text []byte
			text, err = json.Marshal(edit(answer))
			r.Body = io.NopCloser(bytes.NewReader(text))
			r.Header.Del("Content-Length")
		}
		return err
	}
	server := httptest.NewServer(proxy)
	b.t.Cleanup(server.Close)
	b.url = server.URL + "/"
}

// run runs JavaScript statements.
func (b *tab) run(script string) {
	b.t.Helper()
	_, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool]("{"+script+"}; true"))
	rig.Must(b.t, err)
}

// click clicks with the mouse, in the middle of the screen, where the page's header does not cover it.
func (b *tab) click(selector string) {
	b.t.Helper()
	b.holds(fmt.Sprintf("document.querySelector(%q)", selector))
	b.run(fmt.Sprintf(`document.querySelector(%q).scrollIntoView({block: "center"})`, selector))
	b.do(chromedp.Click(selector))
}

// holds waits until a JavaScript expression is true.
func (b *tab) holds(expression string) {
	b.t.Helper()
	held := false
	defer func() {
		if !held {
			text, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string]("document.body.innerText.slice(0, 2500)"))
			b.t.Logf("the page starts:\n%s", text)
		}
	}()
	rig.Eventually(b.t, expression, func() bool {
		held, _ = chromedp.Run(b.ctx, chromedp.Evaluate[bool]("Boolean("+expression+")")) // it fails in mid-navigation
		return held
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
	for _, width := range []int64{1200, 360, phone} {
		b.do(chromedp.EmulateViewport(width, 900))
		b.holds(fmt.Sprintf("innerWidth === %d && document.documentElement.scrollWidth <= innerWidth", width))
		if dir := os.Getenv("STATIONGATE_SCREENSHOTS"); dir != "" && width != 360 {
			b.run("scrollTo(0, 0)")
			picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
			rig.Must(b.t, err)
			rig.Must(b.t, os.WriteFile(filepath.Join(dir, fmt.Sprintf("%s-%d.png", name, width)), picture, 0o600))
		}
	}
}
