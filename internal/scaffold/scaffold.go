// Package scaffold writes the Go module of a new plugin.
package scaffold

import (
	"bytes"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"text/template"

	"golang.org/x/mod/modfile"
)

const (
	sdkModule = "github.com/belfry-alerts/belfry"
	goVersion = "1.26.0"
	prefix    = "belfry-"
)

//go:embed template
var templates embed.FS

// Write puts a notifier of the type name, with its test and its rules, into the
// folder dir. It overwrites nothing. With sdkPath, a checkout of Belfry, the
// module builds at once; without it, see NextSteps.
func Write(dir, name, sdkPath string) error {
	typeName := strings.TrimPrefix(name, prefix)
	if !regexp.MustCompile(`^[a-z][a-z0-9_-]{0,62}$`).MatchString(typeName) {
		return fmt.Errorf("%.80q cannot name a type: use lower-case letters, digits, - and _, and begin with a letter", name)
	}
	files, err := moduleFiles(prefix+typeName, sdkPath)
	if err != nil {
		return err
	}
	parsed, err := template.ParseFS(templates, "template/*.tmpl")
	if err != nil {
		return err
	}
	for _, t := range parsed.Templates() {
		var content bytes.Buffer
		if err := t.Execute(&content, map[string]string{"Type": typeName, "Module": prefix + typeName}); err != nil {
			return err
		}
		files[strings.TrimSuffix(t.Name(), ".tmpl")] = content.Bytes()
	}
	return create(dir, files)
}

// NextSteps says what to type after Write.
func NextSteps(dir, sdkPath string) string {
	steps := "go test\n  go build\n  belfry validate rules.yaml\n"
	if sdkPath != "" {
		return fmt.Sprintf("Wrote the plugin to %s. In that folder, run:\n\n  %s", dir, steps)
	}
	return fmt.Sprintf("Wrote the plugin to %s. Belfry's module is not published, so the plugin needs a\n"+
		"checkout of Belfry, which --sdk PATH would have set up. In that folder, run:\n\n"+
		"  go mod edit -replace %s=PATH_TO_CHECKOUT\n  go mod tidy\n  %s", dir, sdkModule, steps)
}

func moduleFiles(module, sdkPath string) (map[string][]byte, error) {
	files := map[string][]byte{}
	mod := new(modfile.File)
	err := errors.Join(mod.AddModuleStmt(module), mod.AddGoStmt(goVersion))
	if err == nil && sdkPath != "" {
		if files["go.sum"], err = useCheckout(mod, sdkPath); err != nil {
			return nil, fmt.Errorf("%s is not a checkout of Belfry: %w", sdkPath, err)
		}
	}
	files["go.mod"] = modfile.Format(mod.Syntax)
	return files, err
}

// useCheckout gives mod the checkout's own requirements and returns their sums,
// so that whatever builds Belfry builds the plugin, with no download.
func useCheckout(mod *modfile.File, sdkPath string) (sums []byte, err error) {
	if sdkPath, err = filepath.Abs(sdkPath); err != nil {
		return nil, err
	}
	content, err := os.ReadFile(filepath.Join(sdkPath, "go.mod"))
	if err != nil {
		return nil, err
	}
	if found := modfile.ModulePath(content); found != sdkModule {
		return nil, fmt.Errorf("it holds the module %q", found)
	}
	sdk, err := modfile.Parse("go.mod", content, nil)
	if err != nil {
		return nil, err
	}
	mod.AddNewRequire(sdkModule, "v0.0.0", false)
	for _, required := range sdk.Require {
		mod.AddNewRequire(required.Mod.Path, required.Mod.Version, true)
	}
	if sdk.Go != nil {
		err = mod.AddGoStmt(sdk.Go.Version)
	}
	if err = errors.Join(err, mod.AddReplace(sdkModule, "", sdkPath, "")); err != nil {
		return nil, err
	}
	return os.ReadFile(filepath.Join(sdkPath, "go.sum"))
}

// create writes no file if any of them is there already.
func create(dir string, files map[string][]byte) error {
	for name := range files {
		if _, err := os.Lstat(filepath.Join(dir, name)); err == nil {
			return fmt.Errorf("%s: %w; nothing was written", filepath.Join(dir, name), fs.ErrExist)
		}
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o644); err != nil {
			return err
		}
	}
	return nil
}
