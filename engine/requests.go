package engine

import (
	"encoding/binary"

	"counterd/base/datum"
	"counterd/base/fault"
	"counterd/base/sized"
)

// requests holds a cell for each request id, so ids are locked, expired and
// swept like any other column. The cell's data, a receipt, is
//
//	digest (16) | size of answer (uvarint) | answer | values (varints)
var requests = &Table{
	TableSpec: TableSpec{Name: "request/ids", Owner: "the engine", Families: []Family{{Name: "r", TTL: RequestWindow, key: familyKey("r", 0)}}},
	id:        requestsID,
	gate:      new(tableGate),
}

// receiptQualifier keeps the ids of requests with a Body apart from all others. Such a
// request's effect is in the batch's runs, which cannot be undone if its id proves to be taken.
func (w *Write) receiptQualifier() string {
	if w.Body != nil {
		return "b"
	}
	return ""
}

func checkRequestID(id string) error {
	if len(id) > MaxRequestIDSize {
		return fault.Limit.Errorf("a request id of %d bytes is over the limit of %d", len(id), MaxRequestIDSize)
	}
	return nil
}

func encodeReceipt(w *Write, values []int64) datum.Value {
	digest := w.digest()
	data := sized.Append(digest[:], w.Answer)
	for _, value := range values {
		data = binary.AppendVarint(data, value)
	}
	return datum.BytesValue(data)
}

// decodeReceipt fills values and returns the answer, if the receipt is w's.
func decodeReceipt(receipt []byte, w *Write, values []int64) (answer []byte, err error) {
	if [digestSize]byte(receipt) != w.digest() {
		return nil, fault.Invalid.Errorf("request id %q was already used for a different request", w.RequestID)
	}
	answer, rest := sized.Cut(receipt[digestSize:])
	for i := range values {
		value, size := binary.Varint(rest)
		values[i], rest = value, rest[size:]
	}
	return answer, nil
}

// Recall returns the answer kept for a write's request id, if it has been
// applied. The answer is valid until the view's next read.
func (v *View) Recall(w *Write) (answer []byte, found bool, err error) {
	if err := checkRequestID(w.RequestID); err != nil {
		return nil, false, err
	}
	receipt, _, err := v.Get(requests, w.RequestID, &requests.Families[0], w.receiptQualifier())
	if err != nil || receipt.Kind == 0 {
		return nil, false, err
	}
	answer, err = decodeReceipt(receipt.Data, w, nil)
	return answer, err == nil, err
}
