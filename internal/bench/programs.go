package bench

import (
	"context"
	"debug/buildinfo"
	"fmt"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/prometheus/procfs"
)

const module = "github.com/belfry-alerts/belfry"

// prepare finds or builds the programs, and describes them and the machine.
func (s *session) prepare(ctx context.Context, rows []row) ([]string, error) {
	hardware, err := machine()
	if err != nil {
		return nil, fmt.Errorf("the benchmark needs Linux's /proc: %w", err)
	}
	if s.Belfry == "" {
		if s.Belfry, err = s.build(ctx, "cmd/belfry"); err != nil {
			return nil, err
		}
	}
	if slices.ContainsFunc(rows, func(r row) bool { return r.plugin }) {
		if s.relay, err = s.build(ctx, "internal/bench/relay"); err != nil {
			return nil, err
		}
	}
	given := map[*system]string{belfry: s.Belfry, alertmanager: s.Alertmanager, dkron: s.Dkron, gatus: s.Gatus}
	setting := []string{"Machine: " + hardware}
	for _, sys := range []*system{belfry, alertmanager, dkron, gatus} {
		if sys != belfry && (s.SkipPeers || !slices.ContainsFunc(rows, func(r row) bool { return r.peer == sys })) {
			continue
		}
		version, err := s.locate(ctx, sys, given[sys])
		if err != nil {
			return nil, fmt.Errorf("%s: %w", sys.name, err)
		}
		setting = append(setting, sys.name+": "+version)
	}
	if version, err := output(ctx, redisServer, "--version"); err == nil {
		version, _, _ = strings.Cut(version, " sha=")
		setting = append(setting, version+", append-only file synced every second")
	}
	return append(setting, fmt.Sprintf("Scale %g, runs per row: %d. Figures are medians, with the range; counts of faults are the worst run's.", s.Scale, s.Repeat)), nil
}

// locate notes where a system's program is, and returns its version.
func (s *session) locate(ctx context.Context, sys *system, path string) (string, error) {
	if path == "" {
		return "not run, since no --" + strings.ToLower(sys.name) + " path was given", nil
	}
	path, err := exec.LookPath(path)
	if err != nil {
		return "", err
	}
	if s.paths[sys], err = filepath.Abs(path); err != nil {
		return "", err
	}
	if sys.versionArg == "" {
		info, err := buildinfo.ReadFile(path)
		if err != nil {
			return "", err
		}
		return info.Main.Version, nil
	}
	text, err := output(ctx, path, sys.versionArg)
	lines := strings.Split(text, "\n")
	version, _, _ := strings.Cut(lines[max(0, slices.IndexFunc(lines, func(line string) bool {
		return strings.ContainsAny(line, "0123456789")
	}))], " (branch")
	return version, err
}

func (s *session) build(ctx context.Context, pkg string) (string, error) {
	fmt.Fprintln(s.progress, "building", pkg)
	path := filepath.Join(s.dir, filepath.Base(pkg))
	_, err := output(ctx, "go", "build", "-o", path, module+"/"+pkg)
	return path, err
}

// output runs a command to its end.
func output(ctx context.Context, program string, args ...string) (string, error) {
	text, err := exec.CommandContext(ctx, program, args...).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s %s: %w\n%s", filepath.Base(program), args[0], err, tail(text))
	}
	return string(text), nil
}

// shownOutput is how much of a program's output goes into an error.
const shownOutput = 1500

func tail(text []byte) []byte { return text[max(0, len(text)-shownOutput):] }

func machine() (string, error) {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return "", err
	}
	memory, err := proc.Meminfo()
	if err != nil {
		return "", err
	}
	model := runtime.GOARCH
	if cpus, err := proc.CPUInfo(); err == nil && len(cpus) > 0 && cpus[0].ModelName != "" {
		model = cpus[0].ModelName
	}
	return fmt.Sprintf("%d cores of %s, %.0f GB", runtime.NumCPU(), model, float64(*memory.MemTotalBytes)/1e9), nil
}
