package client

import "context"

// Authority is an identity, and all that it may do.
type Authority struct {
	Identity
	// Grants holds each grant as resource:verb.
	Grants []string `json:"grants"`
	// Agents, Tools and WritePaths are the selectors. "*" is everything.
	Agents     []string `json:"agents"`
	Tools      []string `json:"tools"`
	WritePaths []string `json:"config_write_paths"`
	// Account is the local account for the caller's sandboxes, if there is one.
	Account string `json:"account,omitempty"`
}

// Whoami returns who the caller is now, and what they may do.
func (c *Client) Whoami(ctx context.Context) (Authority, error) {
	return call[Authority](ctx, c, "system/whoami", nil)
}

// Status describes a running service.
type Status struct {
	Version  string `json:"version"`
	Revision uint64 `json:"revision"`
	// Serial and Signer describe the policy in force.
	Serial int64  `json:"serial"`
	Signer string `json:"signer,omitempty"`
	// Refusing, when set, is why the service has no policy and runs nothing.
	Refusing string `json:"refusing,omitempty"`
	// URL is the origin of the listener for WSS and HTTP, if it is up.
	URL string `json:"url,omitempty"`
}

// Status describes the service. It works when the service has no policy.
func (c *Client) Status(ctx context.Context) (Status, error) {
	return call[Status](ctx, c, "system/status", nil)
}

// ReloadPolicy makes the service read its signed policy again. After an error
// the last good policy stays in force.
func (c *Client) ReloadPolicy(ctx context.Context) (Status, error) {
	return call[Status](ctx, c, "policy/reload", nil)
}
