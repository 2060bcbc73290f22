// Command jsonl is a notifier plugin that appends each notification to a file, as one line of JSON.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"os"

	"github.com/belfry-alerts/belfry/plugins"
)

type jsonl struct {
	Path plugins.Path `json:"path" required:"true" doc:"The file to append to."`
}

func (j jsonl) Notify(ctx context.Context, n plugins.Notification) (plugins.Receipt, error) {
	line, err := json.Marshal(n)
	if err = errors.Join(err, ctx.Err()); err != nil {
		return plugins.Receipt{}, err
	}
	// Opening it each time lets the file be rotated, and a single write keeps lines whole.
	file, err := os.OpenFile(string(j.Path), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return plugins.Receipt{}, err
	}
	_, err = file.Write(append(line, '\n'))
	return plugins.Receipt{}, errors.Join(err, file.Close())
}

func main() {
	info := plugins.Info{Name: "jsonl", Doc: "Appends one line of JSON per notification to a file."}
	plugins.Serve(plugins.NewNotifierType(info, jsonl{}, func(j jsonl, _ plugins.Config) (plugins.Notifier, error) {
		return j, nil
	}))
}
