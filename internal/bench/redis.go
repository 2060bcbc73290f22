package bench

import (
	"bytes"
	"context"
	"io"
	"net"
	"strconv"
	"time"
)

const redisServer = "redis-server"

// startRedis returns the address at which Belfry reaches a new Redis.
func (t *trial) startRedis() string {
	port := t.port()
	address := onLoopback(port)
	t.launch(&process{argv: []string{redisServer, "--bind", loopback, "--port", strconv.Itoa(port), "--dir", t.dir,
		"--appendonly", "yes", "--appendfsync", "everysec", "--save", ""}})
	t.await("Redis", func() error {
		conn, err := net.Dial("tcp4", address)
		if err != nil {
			return err
		}
		return conn.Close()
	})
	if t.redisDelay > 0 {
		return t.distance(address)
	}
	return address
}

// distance returns an address that leads to target, with redisDelay added to each round trip.
func (t *trial) distance(target string) string {
	address := t.address()
	listener, err := net.Listen("tcp4", address)
	if !t.check(err) {
		return address
	}
	context.AfterFunc(t.ctx, func() { listener.Close() })
	t.background.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			t.background.Go(func() { t.forward(client, target) })
		}
	})
	return address
}

// forward delays each piece of a reply on its own, so a long reply is late just once.
func (t *trial) forward(client net.Conn, target string) {
	defer client.Close()
	server, err := net.Dial("tcp4", target)
	if !t.check(err) {
		return
	}
	type piece struct {
		data []byte
		due  instant
	}
	pieces := make(chan piece, 1024)
	t.background.Go(func() {
		defer server.Close()
		_, _ = io.Copy(server, client)
	})
	t.background.Go(func() {
		defer close(pieces)
		buffer := make([]byte, 64<<10)
		for {
			n, err := server.Read(buffer)
			if err != nil {
				return
			}
			pieces <- piece{bytes.Clone(buffer[:n]), now() + t.redisDelay}
		}
	})
	for p := range pieces {
		time.Sleep(p.due - now())
		_, _ = client.Write(p.data) // a client that has gone ends the copy above
	}
}
