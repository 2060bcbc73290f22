package redis

import (
	"math"

	"github.com/belfry-alerts/belfry/store"
)

// fact is something that a transaction can depend on.
type fact struct {
	sort factSort
	key  store.Key
}

type factSort uint8

const (
	recordVersion factSort = iota
	logLength
	claimToken
)

func claimFact(key string) fact { return fact{claimToken, store.Key{ID: key}} }

// watch says where the script finds a fact, and which transaction needs it last.
type watch struct {
	position
	lastTxn int
}

// checks is what commit.lua decides by: the commands that read the facts, and
// the flat list that its function decide describes.
type checks struct {
	reads   commands
	list    list
	watches map[fact]watch

	conditions, effects list // of one transaction
}

func (c *checks) build(names names, txns []store.Txn) {
	c.reads.reset(names)
	c.list.reset()
	if c.watches == nil {
		c.watches = map[fact]watch{}
	}
	clear(c.watches)

	for i, txn := range txns {
		for _, condition := range txn.If {
			c.watch(i, fact{recordVersion, condition.Key})
			if condition.EmptyLog {
				c.watch(i, fact{logLength, condition.Key})
			}
		}
		for _, claim := range txn.Claims {
			c.watch(i, claimFact(claim.Key))
		}
	}
	c.reads.number()
	for i, txn := range txns {
		c.addTxn(i, txn)
	}
}

func (c *checks) watch(txn int, f fact) {
	w, known := c.watches[f]
	if !known {
		w.position = c.read(f).lastItem()
	}
	w.lastTxn = txn
	c.watches[f] = w
}

func (c *checks) read(f fact) (read *command) {
	switch f.sort {
	case recordVersion:
		read = c.reads.extend("HMGET", recordsKey(f.key.Kind), "")
		read.text(f.key.ID)
	case claimToken:
		read = c.reads.extend("MGET", manyKeys, "")
		read.text(c.reads.names.key(claimKey(f.key.ID)))
	case logLength:
		read = c.reads.begin("LLEN", logKey(f.key), "")
	}
	return read.item(anyTxn)
}

// refer adds a fact's position, which Lua counts from 1.
func (w watch) refer(l *list) { l.number(int64(w.overall() + 1)) }

func (c *checks) addTxn(i int, txn store.Txn) {
	c.conditions.reset()
	for _, condition := range txn.If {
		c.addCondition(condition)
	}
	c.effects.reset()
	for _, write := range txn.Writes {
		c.addEffects(i, txn.ID, write)
	}

	c.list.versioned(txn.ID, nil)
	c.list.number(int64(c.conditions.count / 2))
	c.list.number(int64(len(txn.Claims)))
	c.list.number(int64(c.effects.count / 3))
	c.list.join(c.conditions)
	for _, claim := range txn.Claims {
		c.watches[claimFact(claim.Key)].refer(&c.list)
		c.list.number(milliseconds(claim))
		c.list.flag(claim.Force)
	}
	c.list.join(c.effects)
}

func (c *checks) addCondition(condition store.Condition) {
	c.watches[fact{recordVersion, condition.Key}].refer(&c.conditions)
	addVersion(&c.conditions, condition.Version)
	if condition.EmptyLog {
		c.watches[fact{logLength, condition.Key}].refer(&c.conditions)
		c.conditions.number(0)
	}
}

// addEffects notes how a write changes the facts that later transactions depend on.
func (c *checks) addEffects(txn int, id store.Version, write store.Write) {
	switch write.Op {
	case store.OpPut:
		c.setFact(txn, fact{recordVersion, write.Key}, id)
	case store.OpDelete:
		c.setFact(txn, fact{recordVersion, write.Key}, store.Absent)
		c.changeLength(txn, write.Key, 0, 0)
	case store.OpRelease:
		c.setFact(txn, claimFact(write.ID), store.Absent)
	case store.OpAppend:
		keep := write.N
		if keep <= 0 {
			keep = math.MaxInt64
		}
		c.changeLength(txn, write.Key, 1, keep)
	case store.OpDropLog:
		c.changeLength(txn, write.Key, -max(write.N, 0), math.MaxInt64)
	default:
	}
}

func (c *checks) setFact(txn int, f fact, version store.Version) {
	if w := c.watches[f]; w.lastTxn > txn {
		w.refer(&c.effects)
		addVersion(&c.effects, version)
		c.effects.flag(false)
	}
}

func (c *checks) changeLength(txn int, key store.Key, by, greatest int64) {
	if w := c.watches[fact{logLength, key}]; w.lastTxn > txn {
		w.refer(&c.effects)
		c.effects.number(by)
		c.effects.number(greatest)
	}
}

func addVersion(l *list, version store.Version) {
	if version == store.Absent {
		l.flag(false)
	} else {
		l.versioned(version, nil)
	}
}

func milliseconds(claim store.Claim) int64 { return max(claim.TTL.Milliseconds(), 1) }
