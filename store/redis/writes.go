package redis

import (
	"fmt"
	"strconv"

	"github.com/belfry-alerts/belfry/store"
)

// anyTxn owns the items that do not depend on one transaction's outcome.
const anyTxn = 0

// addTxn adds the commands that apply a transaction, as the given owner's.
func (cs *commands) addTxn(owner int, txn store.Txn) error {
	for _, claim := range txn.Claims {
		set := cs.begin("SET", claimKey(claim.Key), "").item(owner)
		set.versioned(txn.ID, nil)
		if !claim.Force {
			set.text("NX")
		}
		set.text("PX")
		set.digits(milliseconds(claim))
	}
	for _, write := range txn.Writes {
		if err := cs.addWrite(owner, txn.ID, write); err != nil {
			return err
		}
	}
	return nil
}

func (cs *commands) addWrite(owner int, id store.Version, write store.Write) error {
	switch write.Op {
	case store.OpPut:
		put := cs.extend("HSET", recordsKey(write.Kind), "").item(owner)
		put.text(write.ID)
		put.versioned(id, write.Value)
	case store.OpDelete:
		cs.extend("HDEL", recordsKey(write.Kind), "").item(owner).text(write.ID)
		cs.deleteKey(owner, logKey(write.Key))
	case store.OpAppend:
		cs.appendEntry(owner, write)
	case store.OpDropLog:
		trim := cs.begin("LTRIM", logKey(write.Key), "").item(owner)
		trim.digits(max(write.N, 0))
		trim.digits(-1)
	case store.OpSchedule:
		cs.schedule(owner, write, "")
	case store.OpScheduleIfAbsent:
		cs.schedule(owner, write, "NX")
	case store.OpUnschedule:
		cs.extend("ZREM", queueKey(write.Kind), "").item(owner).text(write.ID)
	case store.OpRelease:
		cs.deleteKey(owner, claimKey(write.ID))
	case store.OpAnnounce:
		change := appendChange(make([]byte, 0, 64), store.Change{Key: write.Key, Version: id})
		cs.extend("announce", feedKey, "").item(owner).bytes(change)
	default:
		return fmt.Errorf("unknown kind of write %d", write.Op)
	}
	return nil
}

func (cs *commands) appendEntry(owner int, write store.Write) {
	verb, keep := "RPUSH", ""
	if write.N > 0 {
		verb, keep = "append", strconv.FormatInt(write.N, 10)
	}
	cs.extend(verb, logKey(write.Key), keep).item(owner).bytes(write.Value)
}

func (cs *commands) schedule(owner int, write store.Write, option string) {
	add := cs.extend("ZADD", queueKey(write.Kind), option).item(owner)
	add.digits(write.N)
	add.text(write.ID)
	if add.items() == 1 {
		cs.extend("SADD", queuesKey, "").item(anyTxn).text(write.Kind)
	}
}

// deleteKey joins an earlier DEL, unless that would overtake a write to the key.
func (cs *commands) deleteKey(owner int, key target) {
	del := cs.extend
	if cs.latest[key] != nil {
		del = cs.begin
	}
	del("DEL", manyKeys, "").item(owner).text(cs.names.key(key))
	delete(cs.latest, key) // nor may a later write join one from before the DEL
}
