//go:build !linux

package process

// Conceal has an effect only on Linux.
func Conceal() {}
