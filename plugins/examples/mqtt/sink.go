package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"time"
	"unicode"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"
	"github.com/eclipse/paho.golang/paho/session/state"

	"stationgate/plugins"
)

type sink struct {
	*config
	topic   plugins.Template
	conn    net.Conn
	client  *paho.Client
	session *state.State
	pinger  paho.Pinger
	limit   int64 // of a packet; 0 if the broker names none
}

// Send returns once the batch is written, and answers for each bulletin when the broker does. So a long link stays full.
func (s *sink) Send(ctx context.Context, batch []plugins.Envelope, answer plugins.Answer) error {
	// A write to a broker that has stopped reading knows nothing of contexts.
	defer context.AfterFunc(ctx, func() { s.conn.Close() })()
	for i := range batch {
		if batch[i].Withdrawn() {
			answer(i, plugins.ErrWithdrawn) // It would overtake one that was refused.
			continue
		}
		message, err := s.message(&batch[i])
		if err != nil {
			answer(i, plugins.Never(err)) // A broker would end the connection over it, every time.
			continue
		}
		// The client's Publish would wait for the answer. Its session waits only while the broker's Receive Maximum is in flight.
		packet := message.Packet()
		reply, err := s.session.AddToSession(ctx, packet)
		if err != nil {
			return err
		}
		if _, err := packet.WriteTo(s.conn); err != nil {
			return err
		}
		s.pinger.PacketSent()
		go func() {
			select {
			case ack := <-reply:
				answer(i, s.outcome(ack, message.Topic))
			case <-ctx.Done():
			}
		}()
	}
	return nil
}

func (s *sink) outcome(reply packets.ControlPacket, topic string) error {
	ack, ok := reply.Content.(*packets.Puback)
	switch {
	case !ok:
		return errors.New("the connection ended before the broker answered")
	case ack.ReasonCode == packets.PubackNoMatchingSubscribers && s.NeedSubscriber && !s.Retain:
		return plugins.Later(fmt.Errorf("nobody subscribes to %s", topic))
	case ack.ReasonCode == packets.DisconnectPacketTooLarge: // how mosquitto's message_size_limit refuses
		return plugins.Never(errors.New("it is too large for the broker"))
	case ack.ReasonCode >= packets.PubackUnspecifiedError:
		return plugins.Later(fmt.Errorf("the broker refused %s: %s", topic, ack.Reason()))
	}
	return nil
}

var topicLevel = strings.NewReplacer("/", "_", "+", "_", "#", "_")

func (s *sink) message(e *plugins.Envelope) (*paho.Publish, error) {
	properties := &paho.PublishProperties{}
	for _, h := range e.Headers {
		if len(h.Value) > 0xffff || strings.ContainsFunc(h.Name+h.Value, forbidden) {
			return nil, fmt.Errorf("MQTT cannot carry its header %q", h.Name)
		}
		properties.User.Add(h.Name, h.Value)
	}
	if e.TTL > 0 {
		properties.MessageExpiry = new(uint32(max(e.TTL/time.Second, 1)))
	}
	message := &paho.Publish{QoS: 1, Retain: s.Retain, Topic: s.topic.Expand(e, topicLevel.Replace), Payload: e.Body, Properties: properties}
	if s.limit > 0 {
		if size, _ := message.Packet().WriteTo(io.Discard); size > s.limit {
			return nil, fmt.Errorf("its %d bytes are over the broker's limit of %d", size, s.limit)
		}
	}
	return message, nil
}

// forbidden reports whether a broker may take r in a string for a malformed packet.
func forbidden(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Noncharacter_Code_Point) }

func (s *sink) Close() error {
	// Saying goodbye is a courtesy, and the connection may be dead.
	_ = s.conn.SetDeadline(time.Now().Add(time.Second))
	_ = s.client.Disconnect(&paho.Disconnect{})
	return s.session.Close()
}
