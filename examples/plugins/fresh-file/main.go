// Command fresh-file is a check plugin that watches a folder into which something,
// such as a backup, should keep putting files.
package main

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/belfry-alerts/belfry/plugins"
)

type freshFile struct {
	Dir      plugins.Path  `json:"dir" required:"true" doc:"The folder to look in."`
	Pattern  string        `json:"pattern" doc:"Which names count, such as *.tar.gz."`
	MaxAge   time.Duration `json:"max_age" doc:"How old the newest file may be."`
	MinBytes int64         `json:"min_bytes" doc:"How small the newest file may be."`
}

func build(f freshFile, _ plugins.Config) (plugins.Check, error) {
	if _, err := filepath.Match(f.Pattern, ""); err != nil {
		return nil, plugins.BadSetting("pattern", "%v", err)
	}
	return f, nil
}

func (f freshFile) Check(ctx context.Context, _ plugins.Run) (result plugins.Result, err error) {
	newest, err := f.newest(ctx)
	if err != nil {
		return result, err // could not look, which is not the same as finding nothing
	}
	find := func(name, format string, args ...any) {
		result.Findings = append(result.Findings, plugins.Finding{Name: name, Summary: fmt.Sprintf(format, args...)})
	}
	if newest == nil {
		find("FileStale", "%s holds no file like %s", f.Dir, f.Pattern)
		return result, nil
	}
	age := time.Since(newest.ModTime()).Round(time.Second)
	if age > f.MaxAge {
		find("FileStale", "The newest file in %s, %s, is %v old", f.Dir, newest.Name(), age)
	}
	if newest.Size() < f.MinBytes {
		find("FileTooSmall", "The newest file in %s, %s, holds %d bytes", f.Dir, newest.Name(), newest.Size())
	}
	result.Measurements = []plugins.Measurement{{Name: "age_seconds", Value: age.Seconds()}}
	return result, nil
}

func (f freshFile) newest(ctx context.Context) (newest fs.FileInfo, err error) {
	entries, err := os.ReadDir(string(f.Dir))
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if matches, _ := filepath.Match(f.Pattern, entry.Name()); !matches || entry.IsDir() {
			continue
		}
		// A file may be deleted while we look.
		if info, err := entry.Info(); err == nil && (newest == nil || info.ModTime().After(newest.ModTime())) {
			newest = info
		}
	}
	return newest, ctx.Err()
}

func main() {
	info := plugins.Info{Name: "fresh-file", Doc: "Finds out when a folder's newest file is too old or too small."}
	plugins.Serve(plugins.NewCheckType(info, freshFile{Pattern: "*", MaxAge: 25 * time.Hour, MinBytes: 1}, build))
}
