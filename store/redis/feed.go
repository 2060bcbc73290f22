package redis

import (
	"context"
	"encoding/binary"

	"github.com/belfry-alerts/belfry/store"
)

// Changes implements store.Store.
func (s *Store) Changes(ctx context.Context, cursor string) (store.Feed, error) {
	reply, err := s.run(ctx, changesScript, s.baseKeys, cursor)
	if err != nil {
		return store.Feed{}, err
	}
	end := reply[0].(string)
	next, intact := reply[1].(string)
	var changes []store.Change
	for i := 2; intact && i < len(reply); i++ {
		changes, intact = parseChanges(changes, []byte(reply[i].(string)))
	}
	if !intact {
		return store.Feed{Cursor: end, Lost: true}, nil
	}
	return store.Feed{Changes: changes, Cursor: next, More: next != end}, nil
}

// appendChange writes the version, and then the kind and the id, each after its length.
func appendChange(dst []byte, change store.Change) []byte {
	dst = binary.BigEndian.AppendUint64(dst, uint64(change.Version))
	dst = append(binary.AppendUvarint(dst, uint64(len(change.Kind))), change.Kind...)
	return append(binary.AppendUvarint(dst, uint64(len(change.ID))), change.ID...)
}

// parseChanges appends the changes in a feed entry, and says whether it was whole.
func parseChanges(changes []store.Change, entry []byte) ([]store.Change, bool) {
	for len(entry) > versionSize {
		change := store.Change{Version: store.Version(binary.BigEndian.Uint64(entry))}
		entry = entry[versionSize:]
		for _, field := range [...]*string{&change.Kind, &change.ID} {
			size, n := binary.Uvarint(entry)
			if n <= 0 || size > uint64(len(entry)-n) {
				return nil, false
			}
			*field, entry = string(entry[n:n+int(size)]), entry[n+int(size):]
		}
		changes = append(changes, change)
	}
	return changes, len(entry) == 0
}
