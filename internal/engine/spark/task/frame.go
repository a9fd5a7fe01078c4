package task

import (
	"encoding/binary"
	"io"
)

// A task's process reads and writes frames: a key of four bytes, a length of four, and so many bytes. The driver's script
// passes them on without looking inside.
//
// The process reads an Access, a Task, any parcels, and a frame whose key is Last. Its input then stays open, and its end
// means that the task was killed. It writes any parcels, each under the number of its range, and then its reports under Last.

// Last is the key of the frame that ends either side's.
const Last = -1

// WriteFrame writes the parts as one frame.
func WriteFrame(w io.Writer, key int, parts ...[]byte) error {
	size := 0
	for _, part := range parts {
		size += len(part)
	}
	_, err := w.Write(binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, uint32(key)), uint32(size)))
	for i := 0; i < len(parts) && err == nil; i++ {
		if len(parts[i]) > 0 {
			_, err = w.Write(parts[i])
		}
	}
	return err
}

// ReadFrame reads one frame.
func ReadFrame(r io.Reader) (key int, body []byte, err error) {
	var head [8]byte
	if _, err := io.ReadFull(r, head[:]); err != nil {
		return 0, nil, err
	}
	body = make([]byte, binary.BigEndian.Uint32(head[4:]))
	_, err = io.ReadFull(r, body)
	return int(int32(binary.BigEndian.Uint32(head[:]))), body, err
}
