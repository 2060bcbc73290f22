package mongoconsumer

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
)

// Sender inserts messages under one name.
type Sender struct {
	collection *mongo.Collection
	name       string
}

// Outgoing is a message to send.
type Outgoing struct {
	// Recipient is empty for a message to all, which each recipient but the sender handles once.
	Recipient string
	// Key is empty for a message that waits for no other.
	Key string
	// Version counts a key's messages from 1. It is 0 for none.
	Version int64
	// Body is anything that BSON can hold.
	Body any
}

type envelope struct {
	ID        bson.ObjectID `bson:"_id"`
	Recipient string        `bson:"recipient,omitempty"`
	Sender    string        `bson:"sender"`
	Key       string        `bson:"key,omitempty"`
	Version   int64         `bson:"version,omitempty"`
	InReplyTo bson.RawValue `bson:"in_reply_to,omitempty"`
	HandledBy bson.M        `bson:"handled_by,omitempty"`
	Body      any           `bson:"body"`
}

// NewSender returns a Sender for a program that does not consume. A Consumer has its own.
func NewSender(collection *mongo.Collection, name string) (*Sender, error) {
	if name == "" || strings.ContainsRune(name, 0) {
		return nil, errors.New("mongoconsumer: a recipient or sender needs a name, with no NUL in it")
	}
	return &Sender{collection: collection, name: name}, nil
}

// Send inserts a message and returns its _id. With a session's context it joins that
// session's transaction. A message that is too large gives a *TooLargeError.
func (s *Sender) Send(ctx context.Context, out Outgoing) (bson.ObjectID, error) {
	switch {
	case out.Recipient == s.name:
		return bson.NilObjectID, fmt.Errorf("%s does not handle its own messages", s.name)
	case len(out.Key) > maxKeySize:
		return bson.NilObjectID, fmt.Errorf("a key may have %d bytes", maxKeySize)
	case out.Version < 0, out.Version > 0 && out.Key == "":
		return bson.NilObjectID, errors.New("a version is above 0 and needs a key")
	}
	return s.insert(ctx, envelope{Recipient: out.Recipient, Key: out.Key, Version: out.Version, Body: out.Body})
}

// Reply sends a message to the sender of another. It has no key, so it waits for nothing.
func (s *Sender) Reply(ctx context.Context, to *Message, body any) (bson.ObjectID, error) {
	if to.Sender == "" {
		return bson.NilObjectID, errors.New("the message has no sender to reply to")
	}
	return s.insert(ctx, envelope{Recipient: to.Sender, InReplyTo: to.ID, Body: body})
}

func (s *Sender) insert(ctx context.Context, e envelope) (bson.ObjectID, error) {
	e.ID, e.Sender = bson.NewObjectID(), s.name
	if e.Recipient == "" {
		// This keeps it out of the sender's own index of what waits.
		e.HandledBy = bson.M{fieldName(s.name): bson.M{"outcome": outcomeSent}}
	}
	document, err := encode(e)
	if err != nil {
		return bson.NilObjectID, err
	}
	if _, err := s.collection.InsertOne(ctx, document); err != nil {
		return bson.NilObjectID, sizeError(0, err)
	}
	return e.ID, nil
}
