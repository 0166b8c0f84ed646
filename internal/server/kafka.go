package server

import (
	"errors"
	"fmt"

	"counterd/base/fault"
	"counterd/base/memory"
	"counterd/ingest/kafka"
	"counterd/internal/config"
)

// newKafka returns a client that has not connected yet, or nil if there are no brokers.
func (o *Options) newKafka(c *config.Config, share *memory.Share) (*kafka.Client, error) {
	settings := kafka.Config{Brokers: c.Kafka.Brokers, Memory: o.kafkaMemory(), Share: share, Logger: o.Log}
	if len(o.Brokers) > 0 {
		settings.Brokers = o.Brokers
	}
	for _, broker := range o.Brokers {
		if err := config.CheckBroker(broker); err != nil {
			return nil, fmt.Errorf("--brokers: %w", err)
		}
	}
	if len(settings.Brokers) == 0 {
		return nil, nil
	}
	var err error
	if settings.TLS, err = c.Kafka.TLS.Load(); err != nil {
		return nil, c.Errorf([]string{"kafka", "tls"}, "%v", err)
	}
	if login := c.Kafka.SASL; login != nil {
		settings.SASL = &kafka.SASL{Mechanism: login.Mechanism, Username: login.Username}
		if settings.SASL.Password, err = login.Password.Read(); err != nil {
			return nil, c.Errorf([]string{"kafka", "sasl", "password"}, "%v", err)
		}
	}
	return kafka.NewClient(settings)
}

// classifyKafka takes what has no better kind for trouble with the brokers.
func classifyKafka(err error) error {
	switch {
	case err == nil || fault.KindOf(err) != fault.Internal:
		return err
	case errors.Is(err, kafka.ErrInvalid):
		return fault.Invalid.Errorf("%w", err)
	case errors.Is(err, kafka.ErrStopped) || errors.Is(err, kafka.ErrNotStopped):
		return fault.Precondition.Errorf("%w", err)
	}
	return fault.Unavailable.Errorf("%w", err)
}
