package router

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"

	"connectrpc.com/connect"
	"github.com/klauspost/compress/gzip"
)

// The router unpacks gzip requests itself, and Connect sees only plain ones.
// Connect's decompressor cannot tell which call it works for, so it could not
// charge that call's memory, and it unpacks all of a request that is too large.
// It stays registered only so that replies and errors name gzip as accepted.

const (
	// In gRPC, gRPC-Web and Connect streams, a byte of flags and a length precede each message.
	prefixSize     = 5
	compressedFlag = 1
	// unpackStep is how much is unpacked between two checks of the limits.
	unpackStep = 32 << 10
)

// packing is which part of a request is compressed.
type packing int

const (
	plain packing = iota
	packedBody
	packedMessages
	packedQuery
)

var encodingHeaders = []struct {
	sent, accepted string
	packing        packing
}{
	{"Content-Encoding", "Accept-Encoding", packedBody},
	{"Connect-Content-Encoding", "Connect-Accept-Encoding", packedMessages},
	{"Grpc-Encoding", "Grpc-Accept-Encoding", packedMessages},
}

// takePacking returns how a request is compressed, and removes the headers that
// say so. It also removes those that offer to take a compressed reply: most
// clients send them unasked, and gzip costs more than most calls.
func takePacking(request *http.Request) (found packing) {
	for _, header := range encodingHeaders {
		delete(request.Header, header.accepted)
		if sent := request.Header[header.sent]; len(sent) > 0 && sent[0] == "gzip" {
			delete(request.Header, header.sent)
			found = header.packing
		}
	}
	if request.Method == http.MethodGet && request.URL.Query().Get("compression") == "gzip" {
		return packedQuery
	}
	return found
}

// unpackQuery replaces the compressed message in the URL of a GET.
func unpackQuery(request *http.Request, body *requestBody) *connect.Error {
	query := request.URL.Query()
	packed, err := base64.RawURLEncoding.DecodeString(strings.TrimRight(query.Get("message"), "="))
	if err != nil {
		return refusal(connect.CodeInvalidArgument, "a compressed message must be in URL-safe base64: %v", err)
	}
	var message bytes.Buffer
	if err := gunzip(&message, packed, body); err != nil {
		return err
	}
	query.Del("compression")
	query.Set("base64", "1")
	query.Set("message", base64.RawURLEncoding.EncodeToString(message.Bytes()))
	rewritten := *request.URL
	rewritten.RawQuery = query.Encode()
	request.URL = &rewritten
	return nil
}

// unpacker reads a compressed body as the plain one that it stands for.
type unpacker struct {
	*requestBody
	packing packing
	// ready is what is left of the current message, and err what follows it.
	ready []byte
	err   error
}

func (u *unpacker) Read(p []byte) (int, error) {
	if len(u.ready) == 0 && u.err == nil {
		if u.packing == packedMessages {
			u.ready, u.err = u.nextMessage()
		} else {
			u.ready, u.err = u.wholeBody()
		}
	}
	if len(u.ready) == 0 {
		return 0, u.err
	}
	n := copy(p, u.ready)
	if u.ready = u.ready[n:]; len(u.ready) == 0 {
		u.ready = nil // Connect has its own copy now
	}
	return n, nil
}

func (u *unpacker) wholeBody() ([]byte, error) {
	packed, err := io.ReadAll(u.requestBody)
	if err != nil {
		return nil, err
	}
	var message bytes.Buffer
	if err := gunzip(&message, packed, u.requestBody); err != nil {
		return nil, u.refuse(err)
	}
	return message.Bytes(), io.EOF
}

// nextMessage returns a message with its prefix. Each says for itself whether it is compressed.
func (u *unpacker) nextMessage() ([]byte, error) {
	prefix := make([]byte, prefixSize)
	if _, err := io.ReadFull(u.requestBody, prefix); err != nil {
		return nil, err
	}
	size := int64(binary.BigEndian.Uint32(prefix[1:]))
	if size > MaxRequestBytes {
		return nil, u.refuse(tooLarge())
	}
	content, err := io.ReadAll(io.LimitReader(u.requestBody, size))
	if err != nil {
		return nil, err
	} else if int64(len(content)) < size {
		return nil, io.ErrUnexpectedEOF
	} else if prefix[0]&compressedFlag == 0 {
		return append(prefix, content...), nil
	}
	unpacked := bytes.NewBuffer(prefix)
	if err := gunzip(unpacked, content, u.requestBody); err != nil {
		return nil, u.refuse(err)
	}
	message := unpacked.Bytes()
	message[0] &^= compressedFlag
	binary.BigEndian.PutUint32(message[1:], uint32(len(message)-prefixSize))
	return message, nil
}

var gzipReaders = sync.Pool{New: func() any { return new(gzip.Reader) }}

// gunzip appends a message to out, charges body for it as it grows, and stops
// at the first limit. It takes the compressed bytes whole, so that a slow client
// never holds a decompressor, which is far larger than most requests.
func gunzip(out *bytes.Buffer, packed []byte, body *requestBody) *connect.Error {
	reader, source := gzipReaders.Get().(*gzip.Reader), bytes.NewReader(packed)
	defer gzipReaders.Put(reader)
	defer source.Reset(nil) // or the pool would keep packed alive

	start := out.Len()
	err := reader.Reset(source)
	for err == nil {
		_, err = io.CopyN(out, reader, unpackStep)
		if refused := body.charge(int64(out.Len() - start)); refused != nil {
			return refused
		}
	}
	if !errors.Is(err, io.EOF) {
		return refusal(connect.CodeInvalidArgument, "the request is not valid gzip: %v", err)
	}
	return nil
}
