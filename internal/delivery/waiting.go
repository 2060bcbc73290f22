package delivery

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/belfry-alerts/belfry/internal/alerts"
	"github.com/belfry-alerts/belfry/internal/codec"
	"github.com/belfry-alerts/belfry/store"
)

const parallelInboxes = 16

// Way is the way of one alert's messages to one destination.
type Way struct {
	ID alerts.ID
	To alerts.Destination
}

// Waiting returns the ways on which a message is not yet recorded as sent. It reads
// in the order in which a message moves, so it misses none that moves meanwhile.
func (c *Courier) Waiting(ctx context.Context, ways []Way) (map[Way]bool, error) {
	var groups, lanes []store.Key
	destinations := map[address]alerts.Destination{}
	for _, way := range ways {
		at := addressOf(way.ID, way.To)
		if _, met := destinations[at]; met {
			continue
		}
		if destinations[at], lanes = way.To, append(lanes, at.key(kindLane)); way.To.Group != "" {
			groups = append(groups, at.key(kindGroup))
		}
	}
	if len(lanes) == 0 {
		return nil, nil
	}
	inboxes, err := c.readInboxes(ctx, groups)
	if err != nil {
		return nil, err
	}
	records, err := c.store.Read(ctx, append(groups, lanes...))
	if err != nil {
		return nil, err
	}
	waiting := map[Way]bool{}
	for i, inbox := range inboxes {
		g, to := decodeGroup(records[i]), destinations[parseAddress(records[i].ID)]
		g.absorb(codec.DecodeAll[change](inbox))
		for _, s := range g.seats {
			waiting[Way{s.id, to}] = s.pending != ""
		}
	}
	for _, record := range records[len(inboxes):] {
		l := decodeLane(record)
		for id := range l.listedBesides(0) {
			waiting[Way{id, destinations[l.address]}] = true
		}
	}
	return waiting, nil
}

func (c *Courier) readInboxes(ctx context.Context, groups []store.Key) ([][][]byte, error) {
	inboxes := make([][][]byte, len(groups))
	var reads errgroup.Group
	reads.SetLimit(parallelInboxes)
	for i, key := range groups {
		reads.Go(func() (err error) {
			inboxes[i], err = c.store.ReadLog(ctx, key, 0, -1)
			return err
		})
	}
	return inboxes, reads.Wait()
}
