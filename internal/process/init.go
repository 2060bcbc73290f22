package process

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
)

// AsInit returns at once unless this is process 1, as in a container. There it
// never returns: it runs the program again as a child, passes signals on, reaps
// orphans, and exits as the child does. Reaping in a process of its own cannot
// take an exit status that the program waits for. Call it first in main.
func AsInit() {
	if os.Getpid() != 1 {
		return
	}
	code, err := superviseSelf()
	if err != nil {
		fmt.Fprintln(os.Stderr, "belfry: running as process 1:", err)
		code = 1
	}
	os.Exit(code)
}

func superviseSelf() (int, error) {
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	signals := make(chan os.Signal, 16)
	signal.Notify(signals, syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2)
	// In a group of its own the child hears a terminal's Ctrl-C once, from here,
	// unless it is given the terminal, and then it hears it from there alone.
	child, err := os.StartProcess(self, os.Args, &os.ProcAttr{
		Files: []*os.File{os.Stdin, os.Stdout, os.Stderr},
		Sys:   &syscall.SysProcAttr{Setpgid: true, Foreground: ownsTerminal()},
	})
	if err != nil {
		return 0, err
	}
	go func() {
		for received := range signals {
			_ = child.Signal(received)
		}
	}()
	for {
		var status syscall.WaitStatus
		switch pid, err := syscall.Wait4(-1, &status, 0, nil); {
		case pid == child.Pid:
			return exitCode(status), nil
		case err != nil && !errors.Is(err, syscall.EINTR):
			return 0, err
		}
	}
}

func ownsTerminal() bool {
	group, err := unix.IoctlGetInt(syscall.Stdin, unix.TIOCGPGRP)
	return err == nil && group == os.Getpid()
}
