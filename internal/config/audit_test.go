package config

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestAuditLimits(t *testing.T) {
	for _, a := range []Audit{{MaxAge: "2d", MaxSize: "1.5GiB"}, {MaxAge: " 48H", MaxSize: "1536 mib "}} {
		if age, size := a.Retention(); (&Settings{Audit: a}).validateAudit() != nil || age != 48*time.Hour || size != 3<<29 {
			t.Errorf("%+v: got %v and %d", a, age, size)
		}
	}
}

func TestBadAuditSettings(t *testing.T) {
	twice := Syslog{Address: "logs.test:6514"}
	for want, a := range map[string]Audit{
		"on_loss":               {OnLoss: "drop"},
		"max_age":               {MaxAge: "365"},
		"century":               {MaxAge: "999999d"},
		"max_size":              {MaxSize: "10"},
		"anchor_interval":       {AnchorInterval: "-5m"},
		"a host and a port":     {MetricsAddress: "9464"},
		"needs a root":          {Authorities: []Authority{{URL: "http://tsa.test"}}},
		"start with https://":   {Authorities: []Authority{{URL: "tsa.test", Root: "/r.pem"}}},
		"witness's Ed25519 key": {Witnesses: []Witness{{URL: "https://w.test", Key: "w.test"}}},
		"listed twice":          {Syslog: []Syslog{twice, twice}},
		"go together":           {Syslog: []Syslog{{Address: "logs.test:6514", CertFile: "/c.pem"}}},
		"must be an https URL":  {OTLP: []OTLP{{URL: "http://collector.test"}}},
		"absolute path":         {OTLP: []OTLP{{URL: "https://collector.test", HeadersFile: "headers"}}},
	} {
		if err := (&Settings{Audit: a}).validateAudit(); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzAuditLimits(f *testing.F) {
	f.Add("365d", "1.5 GiB")
	f.Add("1h30m", "500MB")
	f.Fuzz(func(t *testing.T, age, size string) {
		// Zero is no limit, which only an empty setting may ask for.
		if span, err := parseSpan(age); err == nil && span < time.Second && strings.Trim(age, " ") != "" {
			t.Errorf("%q is %v", age, span)
		}
		if count, err := parseLogSize(size); err == nil && count < 1e6 && size != "" {
			t.Errorf("%q is %d bytes", size, count)
		}
	})
}
