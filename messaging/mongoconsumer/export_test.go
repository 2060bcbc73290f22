package mongoconsumer

// LimitLanes shrinks the lists in memory, so that a small backlog overflows them.
func (c *Consumer) LimitLanes(n int) { c.laneLimit, c.hints = n, make(chan lane, n) }
