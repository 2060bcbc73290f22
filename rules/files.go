package rules

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// The limits on what is read.
const (
	maxFileBytes   = 8 << 20
	maxTotalBytes  = 32 << 20
	maxFiles       = 2000
	maxDirEntries  = 20_000
	maxSecretBytes = 1 << 20
)

// listing is the rules files at a path, in order of name.
type listing struct {
	files    []string
	problems Problems
	entries  int
}

func listFiles(path string) listing {
	var found listing
	switch info, err := os.Stat(path); {
	case err != nil:
		found.problems.add(Position{File: path}, "%v", withoutPath(err))
	case !info.IsDir():
		found.files = []string{path}
	default:
		if err := found.walk(path, []fs.FileInfo{info}); err != nil {
			found.files = nil
			found.problems.add(Position{File: path}, "%v", err)
		} else if len(found.files)+len(found.problems) == 0 {
			found.problems.add(Position{File: path}, "the folder holds no .yaml or .yml file")
		}
	}
	return found
}

// walk follows links, and returns an error only when a limit ends the search.
func (found *listing) walk(dir string, parents []fs.FileInfo) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		found.problems.add(Position{File: dir}, "%v", withoutPath(err))
	}
	if found.entries += len(entries); found.entries > maxDirEntries {
		return fmt.Errorf("the folder holds more than %d entries: give one that holds only the rules", maxDirEntries)
	}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		if err := found.visit(filepath.Join(dir, entry.Name()), entry, parents); err != nil {
			return err
		}
	}
	return nil
}

func (found *listing) visit(path string, entry fs.DirEntry, parents []fs.FileInfo) error {
	extension := strings.ToLower(filepath.Ext(path))
	isYAML := extension == ".yaml" || extension == ".yml"
	if !isYAML && entry.Type().IsRegular() {
		return nil
	}
	switch info, err := os.Stat(path); {
	case err != nil:
		if isYAML || extension == "" { // a broken link to a file of rules, or to a folder of them
			found.problems.add(Position{File: path}, "%v", withoutPath(err))
		}
	case slices.ContainsFunc(parents, func(parent fs.FileInfo) bool { return os.SameFile(parent, info) }):
		found.problems.add(Position{File: path}, "the link leads back to a folder that holds it")
	case info.IsDir():
		return found.walk(path, append(parents, info))
	case !isYAML:
	case !info.Mode().IsRegular():
		found.problems.add(Position{File: path}, "not a regular file")
	case len(found.files) == maxFiles:
		return fmt.Errorf("the folder holds more than %d rules files", maxFiles)
	default:
		found.files = append(found.files, path)
	}
	return nil
}

// readUpTo reads one byte more than limit at most, so that the caller can tell.
func readUpTo(path string, limit int64) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, withoutPath(err)
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, limit+1))
	return text, withoutPath(err)
}

func withoutPath(err error) error {
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return failed.Err
	}
	return err
}

// Fingerprint returns a text that changes when the rules files at path do, or any
// of the files in watch. It is cheap enough to poll. Take it before loading, so
// that a change during the load is not missed.
func Fingerprint(path string, watch []string) string {
	// Time stamps are coarse, so small files go by their content.
	const small = 16 << 10
	found, sum := listFiles(path), sha256.New()
	fmt.Fprintln(sum, found.problems)
	for _, name := range slices.Concat(found.files, watch) {
		var stat unix.Stat_t
		err := unix.Stat(name, &stat)
		fmt.Fprintln(sum, name, err, stat.Mode)
		switch {
		case err != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG:
		case stat.Size <= small:
			text, err := readUpTo(name, small)
			fmt.Fprintln(sum, err, sha256.Sum256(text))
		default:
			fmt.Fprintln(sum, stat.Ino, stat.Size, stat.Mtim, stat.Ctim)
		}
	}
	return fmt.Sprintf("%x", sum.Sum(nil))
}

// isTestFile knows a file for `belfry test`. Its name alone would not do: a team may call its rules smoke_test.yaml.
func isTestFile(name string, text []byte) bool {
	stem := strings.TrimSuffix(name, filepath.Ext(name))
	return strings.HasSuffix(strings.ToLower(stem), "_test") && regexp.MustCompile(`(?m)^tests:`).Match(text)
}
