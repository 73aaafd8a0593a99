package client

import (
	"context"
	"iter"
	"time"
)

// A Plane is one of the two places where memory is kept.
type Plane string

// The planes. With neither named, the operator gets the shared one and
// everybody else their own.
const (
	PrivatePlane Plane = "private"
	SharedPlane  Plane = "shared" // for administrators
)

// A MemoryRequest names one entry, or for listing, export and purging, all
// those of a plane, an agent or a namespace.
type MemoryRequest struct {
	Plane     Plane  `json:"plane,omitempty"`
	Agent     string `json:"agent,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	// Key is the entry's path under /run/tenon/memory in a sandbox.
	Key string `json:"key,omitempty"`
}

// A PutMemoryRequest makes or replaces an entry.
type PutMemoryRequest struct {
	MemoryRequest
	Value []byte `json:"value"`
}

// A MemoryEntry is one thing that an agent keeps between runs.
type MemoryEntry struct {
	Agent     string    `json:"agent"`
	Namespace string    `json:"namespace"`
	Key       string    `json:"key"`
	Size      int64     `json:"size"`
	Modified  time.Time `json:"modified"`
	// Value is left out of listings.
	Value []byte `json:"value,omitempty"`
}

// PutMemory makes or replaces an entry, if the read guard passes its value.
func (c *Client) PutMemory(ctx context.Context, req PutMemoryRequest) error {
	return c.conn.Call(ctx, "memory/put", req, nil)
}

// Memory returns one entry.
func (c *Client) Memory(ctx context.Context, req MemoryRequest) (MemoryEntry, error) {
	return call[MemoryEntry](ctx, c, "memory/get", req)
}

// ListMemory yields entries without their values.
func (c *Client) ListMemory(ctx context.Context, req MemoryRequest) iter.Seq2[MemoryEntry, error] {
	return items[MemoryEntry](ctx, c, "memory/list", req)
}

// ExportMemory yields entries with their values.
func (c *Client) ExportMemory(ctx context.Context, req MemoryRequest) iter.Seq2[MemoryEntry, error] {
	return items[MemoryEntry](ctx, c, "memory/export", req)
}

// DeleteMemory removes one entry.
func (c *Client) DeleteMemory(ctx context.Context, req MemoryRequest) error {
	return c.conn.Call(ctx, "memory/delete", req, nil)
}

// PurgeMemory removes entries, and returns how many there were.
func (c *Client) PurgeMemory(ctx context.Context, req MemoryRequest) (int, error) {
	return call[int](ctx, c, "memory/purge", req)
}
