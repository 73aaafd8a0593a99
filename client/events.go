package client

import (
	"context"
	"iter"

	"github.com/tenon-project/tenon/audit"
)

// An EventsRequest selects among the events that the caller may see.
type EventsRequest struct {
	audit.Filter
	// Machine is a host in the mirror of a fleet, or [WholeFleet]. Empty means the
	// service's own log.
	Machine string `json:"machine,omitempty"`
	// From is the position in the log to start at. By default that is its start
	// for [Client.Events], and its end for [Client.Tail].
	From *uint64 `json:"from,omitempty"`
}

// Events yields the events that the log holds now.
func (c *Client) Events(ctx context.Context, req EventsRequest) iter.Seq2[audit.Event, error] {
	return flatten(items[[]audit.Event](ctx, c, "events/list", req))
}

// Tail yields events as they happen, until ctx ends. A slow reader loses none.
func (c *Client) Tail(ctx context.Context, req EventsRequest) iter.Seq2[audit.Event, error] {
	return flatten(items[[]audit.Event](ctx, c, "events/tail", req))
}

func flatten[T any](batches iter.Seq2[[]T, error]) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for batch, err := range batches {
			if err != nil {
				var none T
				yield(none, err)
				return
			}
			for _, item := range batch {
				if !yield(item, nil) {
					return
				}
			}
		}
	}
}
