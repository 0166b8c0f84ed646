package router

import (
	"encoding/binary"
	"net/http"
	"time"

	"google.golang.org/protobuf/proto"

	"counterd/api/codec"
	"counterd/base/memory"
)

// writeStep is how much of a reply a client must accept in one ClientTimeout.
const writeStep = 256 << 10

// outgoing is a message on its way to the client. Connect is given this in the
// message's place, so that [callCodec] knows which call it works for.
type outgoing struct {
	message proto.Message
	codec   codec.Codec
	to      *replyWriter
	// enveloped is whether the message has a prefix, and begun whether a part of it has been written.
	enveloped, begun bool
}

func (c *call) outgoing(message any) *outgoing {
	c.sending = outgoing{message: message.(proto.Message), codec: c.request.codec(), to: &c.reply, enveloped: c.request.enveloped()}
	return &c.sending
}

// manyBytes is the size of a message whose making has left much garbage.
const manyBytes = 16 << 10

// encode appends a small message to dst, for Connect to send. A large one it sends itself,
// in pieces, and leaves Connect an empty one. So no buffer holds all of a large reply,
// nor stays in Connect's pool after the call has given its memory back.
func (o *outgoing) encode(dst []byte) ([]byte, error) {
	defer func() { o.message = nil }() // a stream may now be idle for long
	end, err := o.codec.Encode(dst, o.message, o)
	if o.begun || len(end) > manyBytes {
		defer memory.AwaitCollector()
	}
	if !o.begun || err != nil && o.to.err == nil {
		return end, err
	}
	_, _ = o.Write(end) // Connect's next write reports it
	if o.enveloped {
		o.to.skip = prefixSize
	}
	return end[:0], nil
}

// Write sends a piece of a large message.
func (o *outgoing) Write(piece []byte) (int, error) {
	if o.enveloped && !o.begun {
		_, _ = o.to.Write(binary.BigEndian.AppendUint32([]byte{0}, uint32(o.codec.Size(o.message)))) // the next write reports it
	}
	o.begun = true
	return o.to.Write(piece)
}

// replyWriter gives each write its own deadline, so a reply may come late, or
// go on for ever, as long as the client keeps taking it.
type replyWriter struct {
	http.ResponseWriter
	timeout time.Duration
	// lasting lifts the deadline after a flush, since the next write may be far off.
	lasting bool
	// skip is how many bytes to leave out: the prefix of an empty message that stands for a large one.
	skip int
	// err is the first failure, which every later write repeats.
	err error
}

func (w *replyWriter) setDeadline(deadline time.Time) {
	if conn, ok := w.ResponseWriter.(interface{ SetWriteDeadline(time.Time) error }); ok {
		_ = conn.SetWriteDeadline(deadline) // the write reports a closed connection
	}
}

func (w *replyWriter) Write(p []byte) (written int, err error) {
	written = min(w.skip, len(p))
	w.skip -= written
	for more := w.err == nil; more; more = w.err == nil && written < len(p) {
		w.setDeadline(time.Now().Add(w.timeout))
		var n int
		n, w.err = w.ResponseWriter.Write(p[written:min(written+writeStep, len(p))])
		written += n
	}
	return written, w.err
}

func (w *replyWriter) Flush() {
	w.ResponseWriter.(http.Flusher).Flush()
	if w.lasting {
		w.setDeadline(time.Time{})
	}
}

func (w *replyWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
