package pluginhost_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/internal/pluginhost"
	"github.com/belfry-alerts/belfry/plugins"
	"github.com/belfry-alerts/belfry/plugins/plugintest"
)

func TestTypesCrossTheBoundary(t *testing.T) {
	t.Parallel()
	r := newRig(t, pluginhost.Options{})
	_, catalog := r.load(r.script("plugin", ""))
	assert.Equal(t, puppetNotifier().Info, catalog.Notifiers[0].Info)
	assert.Equal(t, puppetCheck().Info, catalog.Checks[0].Info)
	plugintest.ConformNotifier(t, catalog.Notifiers[0], nil)
	plugintest.ConformCheck(t, catalog.Checks[0], nil)

	_, err := catalog.Notifiers[0].New(plugintest.Config(t, `{"refuse": true}`))
	require.EqualError(t, err, "word: is rude\nno particular setting\nto.1: is nobody")
	parts := err.(interface{ Unwrap() []error }).Unwrap()
	assert.Equal(t, plugins.BadSetting("word", "is rude"), parts[0])
	assert.Equal(t, plugins.BadSetting("to.1", "is nobody"), parts[2])

	_, err = catalog.Checks[0].New(plugintest.Config(t, `{"word": "panic"}`))
	assert.EqualError(t, err, "the plugin panicked: in the constructor")
}

// fill sets every field, so that one that the protocol lacks is missed.
func fill(v reflect.Value, text string) {
	switch v.Interface().(type) {
	case time.Time:
		v.Set(reflect.ValueOf(time.Date(9000+len(text), 1, 2, 3, 4, 5, 6, time.UTC)))
	case []byte:
		v.SetBytes([]byte(text))
	case map[string]string:
		v.Set(reflect.ValueOf(map[string]string{text: "value of " + text, "empty": ""}))
	case []plugins.Alert:
		v.Set(reflect.ValueOf(make([]plugins.Alert, 1)))
		fill(v.Index(0), "alert"+text)
	case bool:
		v.SetBool(true)
	case int:
		v.SetInt(7)
	case plugins.Alert, plugins.Notification:
		for field, value := range v.Fields() {
			fill(value, field.Name+text)
		}
	default:
		v.SetString(text)
	}
}

func TestEveryFieldArrivesEvenWithInvalidText(t *testing.T) {
	t.Parallel()
	r := newRig(t, pluginhost.Options{})
	_, notifier := r.notifier(r.script("plugin", ""))
	var n plugins.Notification
	fill(reflect.ValueOf(&n).Elem(), plugintest.HostileText)
	n.Subject = "echo"
	receipt, err := notifier.Notify(t.Context(), n)
	require.NoError(t, err)
	sent, err := json.Marshal(n)
	require.NoError(t, err)
	assert.JSONEq(t, string(sent), string(receipt.State))

	for command, state := range map[string][]byte{"nothing": nil, "empty": {}} {
		n.Subject = command
		receipt, err = notifier.Notify(t.Context(), n)
		require.NoError(t, err)
		assert.Equal(t, state, receipt.State, "nil keeps the old state, and empty clears it")
	}
}

func TestErrorsSayWhatToDo(t *testing.T) {
	t.Parallel()
	r := newRig(t, pluginhost.Options{})
	_, notifier := r.notifier(r.script("plugin", ""))
	for command, want := range map[string]plugins.SendError{
		"temporary": {Err: errors.New("busy \uFFFD")},
		"permanent": {Err: errors.New("posting: no such channel"), Permanent: true},
		"later":     {Err: errors.New("slow down"), Wait: 90 * time.Second},
		"panic":     {Err: errors.New("the plugin panicked: in a call")},
	} {
		_, err := order(t.Context(), notifier, command)
		require.EqualError(t, err, want.Error())
		want.Err = err
		assert.Equal(t, want, plugins.Classify(err))
	}
	r.awaitLog("puppet_test.go")
	assert.Zero(t, r.Status()[0].Restarts)
}

func TestLargeMessages(t *testing.T) {
	t.Parallel()
	r := newRig(t, pluginhost.Options{})
	_, notifier := r.notifier(r.script("plugin", ""))
	n := plugintest.Group(50_000)
	n.Subject, n.Alerts[0].Description = "count", strings.Repeat("x", 45<<20)
	receipt, err := notifier.Notify(t.Context(), n)
	require.NoError(t, err)
	assert.Equal(t, "50000", string(receipt.State))

	n.Alerts[1].Description = n.Alerts[0].Description[:20<<20]
	_, err = notifier.Notify(t.Context(), n)
	require.ErrorContains(t, err, "64 MB")
	assert.True(t, plugins.Classify(err).Permanent)
	_, err = order(t.Context(), notifier, "oversize")
	require.ErrorContains(t, err, "64 MB")
	assert.Equal(t, "goodbye", ask(t, notifier, "word"))
	assert.Zero(t, r.Status()[0].Restarts)
}

func TestRepliesFindTheirCalls(t *testing.T) {
	t.Parallel()
	r := newRig(t, pluginhost.Options{})
	_, catalog := r.load(r.script("plugin", ""))
	check := plugintest.NewCheck(t, catalog.Checks[0], nil)
	var callers sync.WaitGroup
	for caller := range 64 {
		callers.Go(func() {
			for attempt := range 20 {
				state := []byte(strconv.Itoa(caller))
				result, err := check.Check(t.Context(), plugins.Run{Name: "nan", Attempt: attempt, State: state})
				assert.NoError(t, err)
				assert.Equal(t, plugins.Result{State: state, Measurements: []plugins.Measurement{{Name: "attempt", Value: float64(attempt)}}}, result)
			}
		})
	}
	callers.Wait()
}

func TestContextsReachThePlugin(t *testing.T) {
	t.Parallel()
	r := newRig(t, pluginhost.Options{})
	_, catalog := r.load(r.script("plugin", ""))
	notifier := plugintest.NewNotifier(t, catalog.Notifiers[0], map[string]any{"dir": r.dir})
	ctx, cancel := context.WithCancel(t.Context())
	result := inBackground(ctx, notifier, "wait")
	r.awaitMark("waiting")
	assert.Equal(t, "hello", ask(t, notifier, "word"), "a slow call holds up no other")
	cancel()
	requireTemporary(t, result(), "context canceled")
	r.awaitMark("cancelled")

	check := plugintest.NewCheck(t, catalog.Checks[0], nil)
	eventually(t, func() bool { // on a busy machine the finding may come too late
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		defer cancel()
		result, err := check.Check(ctx, plugins.Run{Name: "wait"})
		return err == nil && result.Findings[0].Summary == "too slow"
	})
}

func TestASubjectIsNeverSentTwiceAtOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t, pluginhost.Options{})
	_, notifier := r.notifier(r.script("plugin", ""))
	ctx, cancel := context.WithCancel(t.Context())
	result := inBackground(ctx, notifier, "hold")
	r.awaitMark("holding")
	cancel()
	require.ErrorIs(t, result(), context.Canceled)

	_, err := order(t.Context(), notifier, "hold")
	requireTemporary(t, err, "still busy with an earlier try")
	assert.Equal(t, "goodbye", ask(t, notifier, "word"))
	r.mark("go")
	eventually(t, func() bool {
		answer, _ := order(t.Context(), notifier, "hold")
		return answer == "held"
	})
}

func TestAClosedInstanceIsClosedInThePlugin(t *testing.T) {
	t.Parallel()
	r := newRig(t, pluginhost.Options{})
	_, notifier := r.notifier(r.script("plugin", ""))
	pid := ask(t, notifier, "pid")
	require.NoError(t, notifier.(io.Closer).Close())
	r.awaitMark("closed-in-" + pid)
	_, err := order(t.Context(), notifier, "word")
	requireTemporary(t, err, "replaced")
}

func TestAPluginGetsNoSecrets(t *testing.T) {
	t.Setenv("BELFRY_TOKEN", "hunter2")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "hunter2")
	t.Setenv("HTTPS_PROXY", "http://user:hunter2@proxy.example.com")
	t.Setenv("no_proxy", "example.com")
	t.Setenv("TZ", "UTC")
	stdin, typed, err := os.Pipe()
	require.NoError(t, err)
	_, _ = typed.WriteString("hunter2")
	require.NoError(t, typed.Close())
	defer func(original *os.File) { os.Stdin = original; stdin.Close() }(os.Stdin)
	os.Stdin = stdin

	r := newRig(t, pluginhost.Options{})
	entry := r.script("plugin", `ls -ld "$PLUGIN_UNIX_SOCKET_DIR"`)
	entry.Env = map[string]string{"OWN": "mine", "TZ": "Asia/Tokyo"}
	_, notifier := r.notifier(entry)
	env := ask(t, notifier, "env")
	assert.NotContains(t, env, "hunter2")
	assert.Subset(t, strings.Split(env, "\n"), []string{"OWN=mine", "TZ=Asia/Tokyo", "no_proxy=example.com", "PATH=" + os.Getenv("PATH")})
	assert.Empty(t, ask(t, notifier, "stdin"))

	r.awaitLog("drwx------")
	_, socketDir, found := strings.Cut(env, "PLUGIN_UNIX_SOCKET_DIR=")
	require.True(t, found)
	assert.NoDirExists(t, strings.Split(socketDir, "\n")[0])
}

func TestOutputIsLogged(t *testing.T) {
	t.Parallel()
	r := newRig(t, pluginhost.Options{})
	entry := r.script("plugin", "echo before the handshake")
	_, notifier := r.notifier(entry)
	ask(t, notifier, "talk")
	r.awaitLog(`stream=stdout line="before the handshake"`)
	r.awaitLog(`stream=stdout line="on stdout"`)
	r.awaitLog(`level=WARN msg="through the logger" plugin=` + entry.Path + ` answer=42 name=test type=puppet`)
}

// BenchmarkNotify reports the CPU time of both processes for a call that does nothing.
func BenchmarkNotify(b *testing.B) {
	for _, callers := range []int{1, 8, 64} {
		b.Run(strconv.Itoa(callers)+" at once", func(b *testing.B) {
			r := newRig(b, pluginhost.Options{})
			load, notifier := r.notifier(r.script("plugin", ""))
			n := plugintest.Notification(plugins.ReasonNew)
			ctx, cancel := context.WithTimeout(b.Context(), time.Hour)
			defer cancel()
			before := cpuTime(b)
			b.ReportAllocs()
			b.ResetTimer()
			var calls atomic.Int64
			var running sync.WaitGroup
			for range callers {
				running.Go(func() {
					for calls.Add(1) <= int64(b.N) {
						if _, err := notifier.Notify(ctx, n); err != nil {
							b.Error(err)
						}
					}
				})
			}
			running.Wait()
			b.StopTimer()
			load.Release() // a child's time counts once it has exited
			b.ReportMetric(float64((cpuTime(b)-before).Microseconds())/float64(b.N), "cpu-µs/op")
		})
	}
}

func cpuTime(b *testing.B) (total time.Duration) {
	for _, who := range []int{syscall.RUSAGE_SELF, syscall.RUSAGE_CHILDREN} {
		var usage syscall.Rusage
		require.NoError(b, syscall.Getrusage(who, &usage))
		total += time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	return total
}
