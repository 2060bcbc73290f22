package process

import "golang.org/x/sys/unix"

// Conceal keeps other processes of the same user, such as jobs and plugins, from
// reading the secrets in this one's environment and memory.
func Conceal() { _ = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) } // it fails only for a bad argument
