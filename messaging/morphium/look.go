package morphium

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/belfry-alerts/belfry/messaging"
	"github.com/belfry-alerts/belfry/messaging/internal/mongoread"
)

const (
	// staleParticipant is when Morphium itself stops counting an instance.
	staleParticipant = 65 * time.Second
	// topicMemory is how long a topic stays watched after its last message has gone.
	topicMemory = time.Hour
)

type broker struct {
	mongoread.Database
	layout
	topic     messaging.Pattern
	instances []string
}

func (b *broker) Look(ctx context.Context, look *messaging.Look) error {
	collections, err := b.Collections(ctx)
	if err != nil {
		return err
	}
	alive, err := b.alive(ctx, look.Now)
	look.Problem("the participants", err)
	v := visit{broker: b, look: look, alive: alive}
	if b.multi {
		err = v.multiCollection(ctx, collections)
	} else {
		err = v.singleCollection(ctx, collections)
	}
	b.CountDeadLetters(ctx, look)
	return err
}

// alive maps each instance that has announced itself to whether it still does. Before 6.3.1 none does.
func (b *broker) alive(ctx context.Context, now time.Time) (map[string]bool, error) {
	var participants []struct {
		ID    string `bson:"_id"`
		Snake int64  `bson:"last_seen"`
		Camel int64  `bson:"lastSeen"`
	}
	cursor, err := b.Collection(b.participants()).Find(ctx, bson.M{}, options.Find().SetLimit(10_000))
	if err == nil {
		err = cursor.All(ctx, &participants)
	}
	alive := map[string]bool{}
	for _, p := range participants {
		alive[p.ID] = now.Sub(time.UnixMilli(max(p.Snake, p.Camel))) < staleParticipant
	}
	return alive, err
}

type visit struct {
	*broker
	look  *messaging.Look
	alive map[string]bool
}

// singleCollection shows the collection as the queue, and each topic as a group.
func (v visit) singleCollection(ctx context.Context, collections []string) error {
	name := v.messages("")
	if !slices.Contains(collections, name) {
		return fmt.Errorf("there is no collection %s: check database, queue and implementation", name)
	}
	collection, err := v.Open(ctx, name, "timestamp")
	if err != nil {
		return err
	}
	topics, err := v.topicsIn(ctx, collection)
	if err != nil {
		return err
	}
	var groups []messaging.Group
	for _, topic := range topics {
		// Version 5 writes only name.
		found, err := v.groups(ctx, collection, topic, bson.M{"$or": bson.A{bson.M{"topic": topic}, bson.M{"name": topic}}}, v.instances)
		if err != nil {
			return err
		}
		for i := range found {
			found[i].Name = strings.TrimSuffix(topic+"/"+found[i].Name, "/")
		}
		groups = append(groups, found...)
	}
	v.add(ctx, collection, groups, 1)
	return nil
}

func (v visit) topicsIn(ctx context.Context, collection mongoread.Collection) ([]string, error) {
	if !v.topic.IsWild() {
		return []string{string(v.topic)}, nil
	}
	lastSeen := map[string]time.Time{}
	v.look.Recall("topics", &lastSeen)
	for _, field := range []string{"topic", "name"} {
		var topics []string
		if err := collection.Distinct(ctx, field, bson.M{field: bson.M{"$type": "string"}, "in_answer_to": nil, "inAnswerTo": nil}).Decode(&topics); err != nil {
			return nil, fmt.Errorf("listing the topics: %w", err)
		}
		for _, topic := range topics {
			lastSeen[topic] = v.look.Now
		}
	}
	maps.DeleteFunc(lastSeen, func(topic string, seen time.Time) bool {
		return topic == statusTopic || !v.topic.Match(topic) || v.look.Now.Sub(seen) > topicMemory
	})
	if len(lastSeen) == 0 {
		return nil, nil // Messages delete themselves, so an idle collection is empty.
	}
	v.look.Note("topics", lastSeen)
	return messaging.Choose("topic", v.topic, slices.Collect(maps.Keys(lastSeen)), v.topic.Match)
}

// multiCollection shows each topic's collection as a queue, and each named instance's inbox too.
func (v visit) multiCollection(ctx context.Context, collections []string) error {
	prefix, wanted := flatten(v.queue+"_"), messaging.Pattern(v.messages(string(v.topic)))
	names, err := messaging.Choose("collection", wanted, collections, func(name string) bool {
		if v.override != "" {
			return name == v.override
		}
		flat := flatten(name) // 6.0.0 keeps the dots
		machinery := strings.HasPrefix(flat, prefix+"lck") || name == v.participants() || flat == v.messages(statusTopic) || name == v.look.DeadLetters
		return wanted.Match(flat) && (!machinery || !wanted.IsWild())
	})
	if err != nil {
		return err
	}
	owners := map[string]string{}
	for _, instance := range v.instances {
		if inbox := v.inbox(instance); slices.Contains(collections, inbox) && owners[inbox] == "" {
			names, owners[inbox] = append(names, inbox), instance
		}
	}
	for _, name := range names {
		collection, err := v.Open(ctx, name, "timestamp")
		if err != nil {
			return err
		}
		instances, owner := v.instances, owners[name]
		if owner != "" {
			instances = nil
		}
		groups, err := v.groups(ctx, collection, strings.TrimPrefix(flatten(name), prefix), bson.M{}, instances)
		if err != nil {
			return err
		}
		if owner != "" { // All that nobody has handled in an inbox is its owner's, exclusive or not.
			groups[0].Name, groups[0].Members = owner, v.members(owner)
		}
		v.add(ctx, collection, groups, len(names))
	}
	return nil
}

func (v visit) add(ctx context.Context, collection mongoread.Collection, groups []messaging.Group, queues int) {
	queue := messaging.Queue{Name: collection.Name(), SizeLimit: mongoread.SizeLimit, Groups: groups}
	isAnswer := bson.M{"$or": bson.A{"$in_answer_to", "$inAnswerTo"}}
	topics := &mongoread.Topics{
		Of: bson.M{"$cond": bson.A{isAnswer, "", bson.M{"$ifNull": bson.A{"$topic", "$name"}}}},
		Watched: func(topic string) bool {
			return topic != "" && topic != statusTopic && (v.multi || v.topic.Match(topic))
		},
	}
	v.look.SideRead(&queue, queues, func(limit int) (*messaging.Sample, error) { return collection.Sample(ctx, v.look, limit, topics) })
	v.look.Add(queue)
}

// groups describes what nobody has handled, and then what each instance has not.
func (v visit) groups(ctx context.Context, collection mongoread.Collection, topic string, ofTopic bson.M, instances []string) ([]messaging.Group, error) {
	var groups []messaging.Group
	for _, instance := range slices.Concat([]string{""}, instances) {
		group, head, err := collection.Group(ctx, v.look, ofTopic, waiting(instance))
		if err == nil && !head.IsZero() {
			err = v.noteLock(ctx, &group, topic, head)
		}
		if err != nil {
			return nil, fmt.Errorf("reading %s: %w", collection.Name(), err)
		}
		group.Name, group.Members = instance, v.members(instance)
		groups = append(groups, group)
	}
	return groups, nil
}

// waiting names each field twice, since an application can switch snake case off.
func waiting(instance string) bson.M {
	filter := bson.M{"in_answer_to": nil, "inAnswerTo": nil}
	if instance == "" {
		filter["processed_by.0"], filter["processedBy.0"] = bson.M{"$exists": false}, bson.M{"$exists": false}
		return filter
	}
	other := bson.M{"$ne": instance}
	filter["processed_by"], filter["processedBy"], filter["sender"] = other, other, other
	filter["exclusive"], filter["recipients"] = bson.M{"$ne": true}, bson.M{"$in": bson.A{nil, instance}}
	return filter
}

func (v visit) noteLock(ctx context.Context, group *messaging.Group, topic string, id bson.RawValue) error {
	var lock struct {
		Snake string `bson:"lock_id"`
		Camel string `bson:"lockId"`
	}
	err := v.Collection(v.locks(topic)).FindOne(ctx, bson.M{"_id": id}).Decode(&lock)
	if errors.Is(err, mongo.ErrNoDocuments) {
		return nil
	}
	group.Pickup.Busy = true
	group.Notes = append(group.Notes, fmt.Sprintf("Instance %.80q holds its lock.", lock.Snake+lock.Camel))
	return err
}

func (v visit) members(instance string) (members messaging.Count) {
	members.Known = len(v.alive) > 0
	for id, alive := range v.alive {
		if alive && (instance == "" || instance == id) {
			members.N++
		}
	}
	return members
}
