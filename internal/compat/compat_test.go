// Package compat opens data that earlier releases stored, and data that is damaged.
//
// Each folder in testdata holds what one format wrote: alone/belfry.db from a replica
// without Redis, and redis.txt with outage/belfry.db from one with Redis. A folder
// that has been released must never change. To write the present format's:
//
//	go test ./internal/compat -write
package compat

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/belfry-alerts/belfry/internal/testkit"
	"github.com/belfry-alerts/belfry/store"
	"github.com/belfry-alerts/belfry/store/embedded"
)

var (
	write         = flag.Bool("write", false, "replace the fixtures of the present format")
	presentFormat = filepath.Join("testdata", fmt.Sprint("format-", store.Format))
)

func TestMain(m *testing.M) {
	// Under the race detector, Go 1.26 can crash when two threads run one bubble's timers.
	runtime.GOMAXPROCS(1)
	goleak.VerifyTestMain(m)
}

// play tells a story on a data folder, on fake time.
func play(t *testing.T, story func(t *testing.T, shared, local store.Store), shared store.Store, dir string) {
	synctest.Test(t, func(t *testing.T) {
		local, err := embedded.Open(dir, embedded.Options{})
		require.NoError(t, err)
		defer func() { assert.NoError(t, local.Close()) }()
		story(t, shared, local)
	})
}

func eachFormat(t *testing.T, test func(t *testing.T, dir string)) {
	dirs, err := filepath.Glob(filepath.Join("testdata", "format-*"))
	require.NoError(t, err)
	require.Contains(t, dirs, presentFormat)
	for _, dir := range dirs {
		t.Run(filepath.Base(dir), func(t *testing.T) {
			scratch := t.TempDir()
			require.NoError(t, os.CopyFS(scratch, os.DirFS(dir)))
			test(t, scratch)
		})
	}
}

func emptied(t *testing.T, dir string) string {
	require.NoError(t, os.RemoveAll(dir))
	return dir
}

func TestADataFolderOpensWhole(t *testing.T) {
	if *write {
		play(t, writeStory, nil, emptied(t, filepath.Join(presentFormat, "alone")))
	}
	eachFormat(t, func(t *testing.T, dir string) { play(t, readStory, nil, filepath.Join(dir, "alone")) })
}

func TestRedisAndAJournalOpenWhole(t *testing.T) {
	if *write {
		server := testkit.Redis(t)
		play(t, writeStory, openRedis(t, server), emptied(t, filepath.Join(presentFormat, "outage")))
		dump(t, server, filepath.Join(presentFormat, "redis.txt"))
	}
	eachFormat(t, func(t *testing.T, dir string) {
		server := testkit.Redis(t)
		restore(t, server, filepath.Join(dir, "redis.txt"))
		play(t, readStory, openRedis(t, server), filepath.Join(dir, "outage"))
	})
}
