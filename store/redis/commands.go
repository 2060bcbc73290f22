package redis

// maxItems keeps a command well within the 8,000 values that Lua can unpack.
const maxItems = 1000

// command is a Redis command for a script to run: a head, such as HSET and a
// key, and any number of items, such as a field and its value.
type command struct {
	list
	verb, option string
	// owners is the head's length, then the transaction behind each item.
	owners list
	// before counts the items of the commands before this one; see number.
	before int
}

func (c *command) items() int { return c.owners.count - 1 }

// item starts an item, whose values the caller adds.
func (c *command) item(owner int) *command {
	c.owners.number(int64(owner))
	return c
}

// commands gathers many small steps into few commands, since a command costs a
// script far more than an item does. The steps on one key keep their order.
type commands struct {
	names  names
	all    []*command
	latest map[target]*command
}

// manyKeys stands for the key of a command whose items are keys.
var manyKeys = target{}

func (cs *commands) reset(names names) {
	cs.names, cs.all = names, cs.all[:0]
	if cs.latest == nil {
		cs.latest = map[target]*command{}
	}
	clear(cs.latest)
}

// extend returns the latest command on a key if it can take one more item of
// this sort, and otherwise a new one.
func (cs *commands) extend(verb string, key target, option string) *command {
	if c := cs.latest[key]; c != nil && c.verb == verb && c.option == option && c.items() < maxItems {
		return c
	}
	return cs.begin(verb, key, option)
}

func (cs *commands) begin(verb string, key target, option string) *command {
	c := cs.recycle()
	c.verb, c.option = verb, option
	c.text(verb)
	if key != manyKeys && key != feedKey {
		c.text(cs.names.key(key))
	}
	if option != "" {
		c.text(option)
	}
	c.owners.number(int64(c.count))
	cs.latest[key] = c
	return c
}

// recycle adds an empty command, with the buffers of one from before the last reset.
func (cs *commands) recycle() *command {
	n := len(cs.all)
	if n == cap(cs.all) || cs.all[:n+1][n] == nil {
		cs.all = append(cs.all, new(command))
	}
	cs.all = cs.all[:n+1]
	c := cs.all[n]
	c.reset()
	c.owners.reset()
	return c
}

// position is the place of an item, and so of its answer.
type position struct {
	command *command
	index   int
}

func (c *command) lastItem() position { return position{c, c.items() - 1} }

// number makes overall work, once all items are in.
func (cs *commands) number() {
	before := 0
	for _, c := range cs.all {
		c.before = before
		before += c.items()
	}
}

// overall is the item's index among those of all the commands.
func (p position) overall() int { return p.command.before + p.index }

func (cs *commands) appendTo(dst []byte) []byte {
	dst = appendArray(dst, len(cs.all))
	for _, c := range cs.all {
		dst = c.appendTo(dst)
	}
	return dst
}

func (cs *commands) appendOwnersTo(dst []byte) []byte {
	dst = appendArray(dst, len(cs.all))
	for _, c := range cs.all {
		dst = c.owners.appendTo(dst)
	}
	return dst
}
