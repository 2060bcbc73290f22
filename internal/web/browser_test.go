package web_test

import (
	"context"
	"fmt"
	"os"
	"sync"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/internal/belfrytest"
	"github.com/belfry-alerts/belfry/internal/testkit"
)

// browser is a tab of a real Chromium, as wide as a small phone.
type browser struct {
	t   *testing.T
	ctx context.Context

	mu      sync.Mutex
	console []string
}

func newBrowser(t *testing.T, more ...chromedp.ExecAllocatorOption) *browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(testkit.Need(t, "chromium")),
		chromedp.DisableGPU, chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	ctx, stopAllocator := chromedp.NewExecAllocator(context.Background(), append(options, more...)...)
	ctx, stopBrowser := chromedp.NewContext(ctx)
	b := &browser{t: t, ctx: ctx}
	var reader sync.WaitGroup
	t.Cleanup(func() { stopBrowser(); stopAllocator(); reader.Wait() })
	messages := chromedp.Console(ctx)
	reader.Go(func() {
		for message, err := range messages {
			if err != nil {
				return
			}
			b.mu.Lock()
			b.console = append(b.console, message.URL+": "+message.Text)
			b.mu.Unlock()
		}
	})
	b.do(chromedp.EmulateViewport(360, 740))
	return b
}

// complaints is all that the console has shown, which includes what the Content-Security-Policy blocked.
func (b *browser) complaints() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.console
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, belfrytest.Patience)
	defer cancel()
	require.NoError(b.t, chromedp.Do(ctx, steps...))
}

func (b *browser) open(url string) { b.t.Helper(); b.do(chromedp.Navigate(url)) }

// follow takes a step that leads to another page, and waits for that.
func (b *browser) follow(step chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	b.eval("window.left = true")
	b.do(step)
	b.await("!window.left && document.readyState == 'complete'")
}

// press focuses the button or link with this text, and presses Enter.
func (b *browser) press(text string) {
	b.t.Helper()
	b.eval(fmt.Sprintf(`[...document.querySelectorAll("button, a")].find(e => e.textContent.startsWith(%q)).focus()`, text))
	b.follow(chromedp.KeyEvent("\r"))
}

func (b *browser) fill(name, text string) {
	b.t.Helper()
	b.eval(fmt.Sprintf(`document.getElementsByName(%q)[0].select(), document.getElementsByName(%[1]q)[0].focus()`, name))
	b.do(chromedp.KeyEvent(text))
}

func (b *browser) try(expression string) (string, error) {
	ctx, cancel := context.WithTimeout(b.ctx, belfrytest.Patience)
	defer cancel()
	return chromedp.Run(ctx, chromedp.Evaluate[string]("String(("+expression+"))"))
}

func (b *browser) eval(expression string) string {
	b.t.Helper()
	value, err := b.try(expression)
	require.NoError(b.t, err, expression)
	return value
}

func (b *browser) text() string { b.t.Helper(); return b.eval("document.body.innerText") }

// await takes an error for "not yet", since the page may be loading.
func (b *browser) await(condition string) {
	b.t.Helper()
	belfrytest.Await(b.t, condition, func() bool {
		value, _ := b.try(condition)
		return value == "true"
	})
}

func (b *browser) awaitText(text string) {
	b.t.Helper()
	b.await(fmt.Sprintf("document.body.innerText.includes(%q)", text))
}
