package client

import (
	"context"
	"time"

	"github.com/tenon-project/tenon/internal/wire"
)

// A Secret describes a stored secret. No call returns its value.
type Secret struct {
	Name    string    `json:"name"`
	Changed time.Time `json:"changed"`
}

// Secrets lists the caller's secrets.
type Secrets struct {
	Secrets []Secret `json:"secrets"`
}

// SetSecret stores a secret for the caller's later sandboxes.
func (c *Client) SetSecret(ctx context.Context, name, value string) error {
	return c.conn.Call(ctx, "secret/set", wire.SecretSetRequest{Name: name, Value: value}, nil)
}

// Secrets returns the caller's secrets, in order of name.
func (c *Client) Secrets(ctx context.Context) ([]Secret, error) {
	reply, err := call[Secrets](ctx, c, "secret/list", nil)
	return reply.Secrets, err
}

// RemoveSecret deletes a secret. Sandboxes that run already go on using it.
func (c *Client) RemoveSecret(ctx context.Context, name string) error {
	return c.conn.Call(ctx, "secret/remove", wire.SecretName{Name: name}, nil)
}
