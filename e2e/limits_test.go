package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/internal/belfrytest"
)

const maxBody = 8 << 20

// sendRaw writes the beginning of a request, and leaves the connection open.
func (r *rig) sendRaw(to *replica, text string) net.Conn {
	r.Helper()
	conn, err := net.Dial("tcp4", to.Addr)
	require.NoError(r, err)
	r.Cleanup(func() { _ = conn.Close() })
	require.NoError(r, conn.SetDeadline(time.Now().Add(2*belfrytest.Patience)))
	_, err = io.WriteString(conn, text)
	require.NoError(r, err)
	return conn
}

// answerOn reads until the replica hangs up.
func (r *rig) answerOn(conn net.Conn) string {
	r.Helper()
	answer, err := io.ReadAll(conn)
	require.NoError(r, err)
	return string(answer)
}

const postHead = "POST /v1/alerts HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n"

func TestARequestMayHold8MB(t *testing.T) {
	r := alone(t)
	a := r.start("")
	body := `{"name": "Large"}`
	a.Call(http.MethodPost, "/v1/alerts", body+strings.Repeat(" ", maxBody-len(body)), nil)
	r.hook.Await(1, "Large")

	announced := r.sendRaw(a, fmt.Sprintf("%sContent-Length: %d\r\n\r\n", postHead, maxBody+1))
	chunked := r.sendRaw(a, fmt.Sprintf("%sTransfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n", postHead, maxBody+1, strings.Repeat(" ", maxBody+1)))
	for _, conn := range []net.Conn{announced, chunked} {
		assert.Regexp(t, `(?s)^HTTP/1.1 413 .*8 MB`, r.answerOn(conn))
	}
}

func TestLongTextsAreCutWithAMark(t *testing.T) {
	r := alone(t)
	r.post(r.start(""), alert{Name: "Wordy", Summary: "short", Description: strings.Repeat("æ", 100_000)}, "notified")
	texts := r.hook.Await(1)[0].CommonAnnotations
	assert.Equal(t, "short", texts["summary"])
	assert.LessOrEqual(t, len(texts["description"]), 64<<10)
	assert.Greater(t, len(texts["description"]), 16<<10)
	assert.Equal(t, " … [cut]", strings.TrimLeft(texts["description"], "æ"))
}

func TestABadAlertDoesNotStopItsNeighbours(t *testing.T) {
	r := alone(t)
	reply := r.start("").Request(http.MethodPost, "/v1/alerts",
		`[{"name": "First"}, {"name": "Bad", "priority": "P9"}, {"labels": 7}, {"name": "Last"}]`)
	assert.Equal(t, http.StatusBadRequest, reply.Status)
	var posted struct{ Alerts []belfrytest.Receipt }
	require.NoError(t, json.Unmarshal([]byte(reply.Body), &posted))
	require.Equal(t, []string{"notified", "refused", "refused", "notified"}, each(posted.Alerts, func(one belfrytest.Receipt) string { return one.Fate }))
	assert.Contains(t, posted.Alerts[1].Error, "priority")
	assert.ElementsMatch(t, []string{"First", "Last"}, each(r.hook.Await(2), message.Name))
}

func TestSlowClientsHoldNobodyUpAndAreDropped(t *testing.T) {
	r := alone(t)
	a := r.start("")
	var slow []net.Conn
	for range 20 {
		slow = append(slow, r.sendRaw(a, ""), r.sendRaw(a, postHead), r.sendRaw(a, postHead+"Content-Length: 100\r\n\r\n{\"name\": \"Half\"}"))
	}
	r.overtake(a)
	for _, conn := range slow {
		assert.NotContains(t, r.answerOn(conn), "200 OK")
	}
	r.heard("Half")
}

func TestASlowClientDoesNotHoldUpAShutdown(t *testing.T) {
	r := alone(t)
	a := r.start("")
	r.sendRaw(a, postHead+"Content-Length: 100\r\n\r\n{")
	r.overtake(a)
	began := time.Now()
	a.Stop()
	assert.Less(t, time.Since(began), 25*time.Second)
}
