package wire

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"syscall"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/sasl"
)

// ErrLogin reports that a broker refused the user name or the password.
var ErrLogin = errors.New("the SASL user name or password is wrong")

// login notes how far a link's logins have come, since some brokers refuse one by hanging up.
type login struct {
	sasl.Mechanism
	begun, accepted atomic.Bool
}

func (l *login) Start(ctx context.Context) (sasl.StateMachine, []byte, error) {
	l.begun.Store(true)
	steps, first, err := l.Mechanism.Start(ctx)
	return loginSteps{steps, l}, first, err
}

type loginSteps struct {
	sasl.StateMachine
	login *login
}

func (s loginSteps) Next(ctx context.Context, challenge []byte) (bool, []byte, error) {
	done, response, err := s.StateMachine.Next(ctx, challenge)
	if done && err == nil {
		s.login.accepted.Store(true)
	}
	return done, response, err
}

// hungUp reports whether the other side closed the connection.
func hungUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

// explain names the likely cause of a connection's failure.
func (l *login) explain(err error) error {
	switch {
	case errors.Is(err, kafka.SASLAuthenticationFailed):
		return ErrLogin
	case errors.Is(err, kafka.UnsupportedSASLMechanism):
		return fmt.Errorf("it does not offer the SASL mechanism %s", l.Name())
	case errors.Is(err, kafka.IllegalSASLState):
		return errors.New("it does not expect a SASL login on this port")
	case hungUp(err) && l.begun.Load() && !l.accepted.Load():
		return fmt.Errorf("it hung up during the login, so most likely %w", ErrLogin)
	case hungUp(err):
		return fmt.Errorf("it closed the connection; if it is running, check kafka.tls and kafka.sasl: %w", err)
	}
	return err
}
