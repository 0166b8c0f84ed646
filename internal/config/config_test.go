package config

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"counterd/counters/rules"
)

const everyKey = `
kafka:
  brokers: a:9092, b:9093
  tls: {ca: ca.pem, serverName: kafka}
  sasl: {mechanism: scram-sha-512, username: counterd, password: {env: KAFKA_PASSWORD}}
tables:
  hits: {families: [pv, {name: uv, ttl: 1w}]}
  caps: {families: {day: {ttl: 1d12h}, all: }}
streams:
  ads:
    topics: ad-events
    start: latest
    time: {field: time, layout: "%Y", zone: Asia/Kolkata}
    id: {field: [id, kind], window: 24h}
    where: {bot: {not: true}, v: [1.10, 007, 9007199254740993, null, "null", ""]}
    fields:
      page: {from: context.url, url: path, split: /, regex: 'a(.)', lower: yes}
      visitor: [userId, anonymousId]
  raw: {format: increments, tables: hits}
rollups:
  campaigns: &base
    stream: ads
    by: campaign
    every: [Hour, day]
    keep: {hour: 30d, day: forever}
    counters:
      events:
      clicks: {where: {type: click, ad: {exists: false, regex: x}}}
      ctr: {ratio: [clicks, events]}
  tags:
    <<: *base
    each: tag
    zone: UTC
    counters: {a: {sum: w}, b: {unique: x}, c: {min: y}, d: {max: z}}
`

func TestEveryKey(t *testing.T) {
	got, err := Parse("etc/c.yaml", []byte(everyKey))
	if err != nil {
		t.Fatal(err)
	}
	const day = 24 * time.Hour
	campaigns := rules.RollupDef{
		Stream: "ads", By: []string{"campaign"}, Every: []string{"hour", "day"}, Keep: map[string]time.Duration{"hour": 30 * day},
		Counters: []rules.CounterDef{
			{Name: "events"},
			{Name: "clicks", Where: rules.Where{"type": {In: []*string{new("click")}}, "ad": {Exists: new(false), Regex: "x"}}},
			{Name: "ctr", Ratio: []string{"clicks", "events"}},
		},
	}
	tags := campaigns
	tags.Each, tags.Zone = "tag", "UTC"
	tags.Counters = []rules.CounterDef{{Name: "a", Sum: "w"}, {Name: "b", Unique: "x"}, {Name: "c", Min: "y"}, {Name: "d", Max: "z"}}
	for name, pair := range map[string][2]any{
		"kafka": {got.Kafka, Kafka{
			Brokers: []string{"a:9092", "b:9093"},
			TLS:     &TLS{CA: filepath.Join("etc", "ca.pem"), ServerName: "kafka"},
			SASL:    &SASL{"SCRAM-SHA-512", "counterd", Secret{Env: "KAFKA_PASSWORD"}},
		}},
		"tables": {got.Tables, []Table{
			{Name: "hits", Families: []Family{{"pv", 0}, {"uv", 7 * day}}},
			{Name: "caps", Families: []Family{{"day", 36 * time.Hour}, {"all", 0}}},
		}},
		"sources": {got.Sources, map[string]Source{"ads": {[]string{"ad-events"}, true}}},
		"rollups": {got.Definitions.Rollups, map[string]rules.RollupDef{"campaigns": campaigns, "tags": tags}},
		"streams": {got.Definitions.Streams, map[string]rules.StreamDef{
			"raw": {Format: rules.FormatIncrements, Tables: []string{"hits"}},
			"ads": {
				Time: rules.TimeDef{Field: "time", Layout: "%Y", Zone: "Asia/Kolkata"},
				ID:   &rules.IDDef{Fields: []string{"id", "kind"}, Window: day},
				Where: rules.Where{
					"bot": {Not: []*string{new("true")}},
					"v":   {In: []*string{new("1.10"), new("007"), new("9007199254740993"), nil, new("null"), new("")}},
				},
				Fields: map[string]rules.FieldDef{
					"page":    {From: []string{"context.url"}, URL: "path", Split: "/", Regex: "a(.)", Lower: true},
					"visitor": {From: []string{"userId", "anonymousId"}},
				},
			},
		}},
	} {
		if !reflect.DeepEqual(pair[0], pair[1]) {
			t.Errorf("%s:\n got %+v\nwant %+v", name, pair[0], pair[1])
		}
	}

	for name, saved := range map[string]string{
		"Windows":         "\ufeff" + strings.ReplaceAll(everyKey, "\n", "\r\n"),
		"empty documents": "---\n---" + everyKey + "---\n",
	} {
		again, err := Parse("etc/c.yaml", []byte(saved))
		if err != nil || !reflect.DeepEqual(again.Definitions, got.Definitions) {
			t.Errorf("%s: read differently: %v", name, err)
		}
	}
}

func TestErrors(t *testing.T) {
	for content, want := range map[string]string{
		"rollups: {a: {where: {type: “click”}}}":       `curly quote`,
		"streams:\n  a:\u00a0{}\n  b: {}":              `line 2 has a no-break space`,
		"rolups: {}":                                   `c.yaml:1: unknown key "rolups"; did you mean "rollups"?`,
		"rollups:\n  a:\n    evry: day":                `c.yaml:3: rollups.a: unknown key "evry"; did you mean "every"?`,
		"rollups:\n  a:\n    every:\n    - huor":       `c.yaml:4: rollups.a.every: unknown value "huor"; did you mean "hour"?`,
		"rollups:\n  a:\n    by: x, y":                 `c.yaml:3: rollups.a.by: write a list in brackets, as in [x, y]`,
		"rollups:\n  a: {}\n  a: {}":                   `c.yaml:3: rollups: "a" is already set on line 2`,
		"rollups:\n\ta: {}":                            `c.yaml:2: not valid YAML: found character that cannot start any token; indent with spaces`,
		"rollups: {a: {keep: 30d}}":                    `as in {hour: 30d}`,
		"rollups: {a: {keep: {day: 6m}}}":              `6m is minutes`,
		"rollups: {a: {keep: {day: 30}}}":              `"30" is not a length of time`,
		"rollups: {a: {keep: {day: -1d}}}":             `"-1d" is not a length of time`,
		"rollups: {a: {where: {type:click}}}":          `put a space after the colon`,
		"rollups: {a: {where: {type: }}}":              `null for a missing one`,
		"rollups: {a: {where: {type: []}}}":            `the list is empty`,
		"rollups: {a: {where: {type: !bot }}}":         `quote a value that starts with !`,
		"rollups: {a: {where: {t: {xor: x}}}}":         `valid: in, not, regex, exists`,
		"rollups: {a: {counters: {s: {sum: }}}}":       `rollups.a.counters.s.sum: expected a single value, but found nothing`,
		"rollups: {a: {counters: [x]}}":                `but found a list`,
		"streams: {a: {topics: [t, t]}}":               `"t" is listed twice`,
		"streams: {a: {topics: ad*}}":                  `cannot be a Kafka topic`,
		"streams: {a: {start: newest}}":                `rt: unknown value "newest"`,
		"streams: {a: {id: {window: 1h}}}":             `name the field`,
		"kafka: {brokers: localhost}":                  `is not host:port`,
		"kafka: {brokers: 'u:hunter2@k:1'}":            `no scheme or login`,
		"kafka: {sasl: {password: hunter2}}":           `as {env: NAME} or {file: PATH}`,
		"kafka:\n  sasl: {password: *hunter2}":         `c.yaml:2: not valid YAML: an alias names no anchor`,
		"kafka: {sasl: hunter2}":                       `expected keys and values`,
		"kafka: {tls: {cert: a.pem}}":                  `cert and key go together`,
		"tables: {t: {}}":                              `a table needs families`,
		"tables: {t: {families: f}}\nrollups: {t: {}}": `c.yaml:1: tables.t: a rollup has this name too`,
		"kafka: {}\n---\nstreams: {}":                  `c.yaml:2: a second YAML document`,
		"rollups: &a {<<: *a}":                         `nested over 20 deep`,
		strings.Repeat("#", maxFileBytes+1):            `at most 4 MiB`,
		aliasBomb():                                    `aliases expand to over`,
	} {
		_, err := Parse("c.yaml", []byte(content))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.60q:\n got %v\nwant %s", content, err, want)
		}
	}
}

func aliasBomb() string {
	content := "streams:\n  s0: &s0 {}\n"
	for i := range 15 {
		content += fmt.Sprintf("  s%d: &s%[1]d {<<: [%s]}\n", i+1, strings.Repeat(fmt.Sprintf("*s%d, ", i), 9))
	}
	return content
}

func TestLocateFallsBackToTheNearestKey(t *testing.T) {
	c, err := Parse("c.yaml", []byte("rollups:\n  geo:\n    zone: Mars\n"))
	if err != nil {
		t.Fatal(err)
	}
	for key, want := range map[string]string{"zone": "c.yaml:3: rollups.geo.zone: bad", "stream": "c.yaml:2: rollups.geo.stream: bad"} {
		if got := c.Locate(&rules.DefinitionError{Path: []string{"rollups", "geo", key}, Message: "bad"}); got.Error() != want {
			t.Errorf("got %v, want %s", got, want)
		}
	}
}

func TestSecrets(t *testing.T) {
	file := filepath.Join(t.TempDir(), "password")
	if err := os.WriteFile(file, []byte("from file \r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("TEST_PASSWORD", "from env")
	for secret, want := range map[Secret]string{{File: file}: "from file ", {Env: "TEST_PASSWORD"}: "from env"} {
		if got, err := secret.Read(); got != want || err != nil {
			t.Errorf("%v: got %q, %v", secret, got, err)
		}
	}
	if _, err := (Secret{Env: "TEST_UNSET"}).Read(); err == nil {
		t.Error("an unset variable gave a secret")
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(everyKey))
	f.Fuzz(func(t *testing.T, content []byte) {
		if _, err := Parse("c.yaml", content); err != nil && !strings.HasPrefix(err.Error(), "c.yaml:") {
			t.Errorf("the error does not name the file: %v", err)
		}
	})
}
