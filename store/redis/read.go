package redis

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"strconv"
	"unsafe"

	"github.com/belfry-alerts/belfry/store"
)

// maxScanPage keeps one call of Scan from holding Redis up.
const maxScanPage = 5000

// Read implements store.Store.
func (s *Store) Read(ctx context.Context, keys []store.Key) ([]store.Record, error) {
	p := plans.Get().(*plan)
	defer plans.Put(p)
	reads := &p.checks.reads
	reads.reset(s.names)
	positions := make([]position, len(keys))
	for i, key := range keys {
		read := reads.extend("HMGET", recordsKey(key.Kind), "").item(anyTxn)
		read.text(key.ID)
		positions[i] = read.lastItem()
	}
	reads.number()
	p.packed[0] = reads.appendTo(p.packed[0][:0])

	replies, err := s.run(ctx, readScript, s.baseKeys, p.packed[0])
	if err != nil {
		return nil, err
	}
	values := make([]any, 0, len(keys))
	for _, reply := range replies {
		values = append(values, reply.([]any)...)
	}
	records := make([]store.Record, len(keys))
	for i, key := range keys {
		if records[i], err = s.decodeRecord(key, values[positions[i].overall()]); err != nil {
			return nil, err
		}
	}
	return records, nil
}

func (s *Store) decodeRecord(key store.Key, reply any) (store.Record, error) {
	stored, exists := reply.(string)
	if !exists {
		return store.Record{Key: key}, nil
	}
	if len(stored) < versionSize {
		return store.Record{}, fmt.Errorf("redis at %s: field %q of %s is damaged: it has no version",
			s.place, key.ID, s.names.key(recordsKey(key.Kind)))
	}
	data := unsafe.Slice(unsafe.StringData(stored), len(stored)) // callers never modify a value
	return store.Record{Key: key, Value: data[versionSize:], Version: store.Version(binary.BigEndian.Uint64(data))}, nil
}

// readList runs one reading command whose reply is a list.
func (s *Store) readList(ctx context.Context, args ...string) ([]any, error) {
	var command list
	for _, arg := range args {
		command.text(arg)
	}
	replies, err := s.run(ctx, readScript, s.baseKeys, command.appendTo(appendArray(nil, 1)))
	if err != nil {
		return nil, err
	}
	return replies[0].([]any), nil
}

// ReadLog implements store.Store.
func (s *Store) ReadLog(ctx context.Context, key store.Key, first, last int) ([][]byte, error) {
	reply, err := s.readList(ctx, "LRANGE", s.names.key(logKey(key)), strconv.Itoa(first), strconv.Itoa(last))
	var entries [][]byte
	for _, entry := range reply {
		entries = append(entries, []byte(entry.(string)))
	}
	return entries, err
}

// Scan implements store.Store.
func (s *Store) Scan(ctx context.Context, kind, cursor string, limit int) ([]store.Record, string, error) {
	count := strconv.Itoa(min(max(limit, 1), maxScanPage))
	reply, err := s.readList(ctx, "HSCAN", s.names.key(recordsKey(kind)), cmp.Or(cursor, "0"), "COUNT", count)
	if err != nil {
		return nil, "", err
	}
	next, fields := reply[0].(string), reply[1].([]any)
	if next == "0" {
		next = ""
	}
	page := make([]store.Record, len(fields)/2)
	for i := range page {
		if page[i], err = s.decodeRecord(store.Key{Kind: kind, ID: fields[2*i].(string)}, fields[2*i+1]); err != nil {
			return nil, "", err
		}
	}
	return page, next, nil
}
