// Command relay is the benchmark's notifier plugin. It posts each notification as JSON.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/belfry-alerts/belfry/plugins"
)

type relay struct {
	URL    string `json:"url" required:"true" doc:"Where to post."`
	client *http.Client
}

func (r relay) Notify(ctx context.Context, n plugins.Notification) (plugins.Receipt, error) {
	body, err := json.Marshal(n)
	if err != nil {
		return plugins.Receipt{}, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, r.URL, bytes.NewReader(body))
	if err != nil {
		return plugins.Receipt{}, err
	}
	response, err := r.client.Do(request)
	if err != nil {
		return plugins.Receipt{}, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return plugins.Receipt{}, fmt.Errorf("the receiver answered %s", response.Status)
	}
	return plugins.Receipt{}, nil
}

func main() {
	info := plugins.Info{Name: "relay", Doc: "Posts each notification as JSON."}
	plugins.Serve(plugins.NewNotifierType(info, relay{}, func(r relay, _ plugins.Config) (plugins.Notifier, error) {
		// The default keeps two connections, so a storm would measure dialling.
		r.client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 1024}}
		return r, nil
	}))
}
