package bench

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/valyala/fasthttp"
)

// The load and the receiver share the cores with the system, so both use fasthttp,
// which needs far less CPU than net/http. Idle connections are dropped before a server would.
func newClient() *fasthttp.Client {
	return &fasthttp.Client{MaxIdleConnDuration: time.Second}
}

// request returns the body of a 2xx reply.
func (t *trial) request(method, url string, body []byte) ([]byte, error) {
	if !t.running() {
		return nil, context.Cause(t.ctx)
	}
	request, response := fasthttp.AcquireRequest(), fasthttp.AcquireResponse()
	defer fasthttp.ReleaseRequest(request)
	defer fasthttp.ReleaseResponse(response)
	request.SetRequestURI(url)
	request.Header.SetMethod(method)
	if body != nil {
		request.Header.SetContentType("application/json")
		request.SetBodyRaw(body)
	}
	if err := t.client.DoTimeout(request, response, patience); err != nil {
		return nil, fmt.Errorf("%s %s: %w", method, url, err)
	}
	if response.StatusCode()/100 != 2 {
		return nil, fmt.Errorf("%s %s: status %d: %.300s", method, url, response.StatusCode(), response.Body())
	}
	return bytes.Clone(response.Body()), nil
}

func (t *trial) get(url string) []byte {
	reply, err := t.request(http.MethodGet, url, nil)
	t.check(err)
	return reply
}

func (t *trial) post(url string, body []byte) []byte {
	reply, err := t.request(http.MethodPost, url, body)
	t.check(err)
	return reply
}

func (t *trial) postObject(url string, value object) []byte {
	body, err := json.Marshal(value)
	t.check(err)
	return t.post(url, body)
}

// awaitText waits until a URL answers with a text in it so many times.
func (t *trial) awaitText(url, text string, times int) {
	t.await(url, func() error {
		reply, err := t.request(http.MethodGet, url, nil)
		if err == nil && bytes.Count(reply, []byte(text)) < times {
			return fmt.Errorf("expected %s %d times in %.300s", text, times, reply)
		}
		return err
	})
}
