// Package bus carries a fleet's messages over NATS JetStream. It handles only
// what is sealed or signed elsewhere.
package bus

import (
	"fmt"
	"hash/crc32"
	"strings"
)

// Shards is the number of groups into which hosts fall, by name. A collector
// takes whole groups.
const Shards = 32

// What the brokers store.
const (
	Stream    = "TENON"
	Bucket    = "tenon"
	PolicyKey = "policy"
)

const (
	policySubject  = "$KV." + Bucket + "." + PolicyKey
	policyRequest  = "$JS.API.DIRECT.GET.KV_" + Bucket + "." + policySubject
	collectorInbox = "tenon.collector"
	everyLog       = "tenon.log.*.*"
	everyReceipt   = "tenon.host.*.receipt"
)

// ShardOf returns a host's shard.
func ShardOf(host string) int { return int(crc32.ChecksumIEEE([]byte(host)) % Shards) }

// token makes one token of a name, which holds no underscore.
func token(host string) string { return strings.ReplaceAll(host, ".", "_") }

func shardPrefix(shard int) string { return fmt.Sprintf("tenon.log.%d.", shard) }

// LogSubject is where a host publishes.
func LogSubject(host string) string { return shardPrefix(ShardOf(host)) + token(host) }

func hostPrefix(host string) string { return "tenon.host." + token(host) }

func receiptSubject(host string) string { return hostPrefix(host) + ".receipt" }
