// Package e2e tests Belfry from outside: real replicas of the binary, a real Redis,
// and a webhook receiver. Each test reads as a timeline.
//
// The faults run in a short form by default. The long form also checks that a replica's use
// of memory, goroutines, descriptors, Redis keys and disk levels off:
//
//	go test ./e2e -run Soak -v -soak 20m -timeout 30m
package e2e
