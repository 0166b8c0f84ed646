package config

import (
	"net/url"
	"regexp"
	"slices"
	"strings"

	"counterd/base/limits"

	"github.com/dustin/go-humanize"
)

// Feed sets up the change feed.
type Feed struct {
	// Size bounds it on disk; zero is the engine's default.
	Size int64
	// Tables are the tables and rollups that ask for it, by `feed` or by having an index.
	Tables []string
}

// Index is a search index that mirrors a table or a rollup.
type Index struct {
	Table string
	// URL is the cluster's, without a login or a final slash.
	URL  string
	Name string

	Username         string
	Password, APIKey Secret
	TLS              *TLS
}

func (f *Feed) read(n node) {
	if n.isScalar() {
		n.failf("this takes a size, as in {size: 1GiB}; `feed: true` goes under a table or a rollup")
	}
	n.object(field{"size", func(n node) {
		size, err := humanize.ParseBytes(n.text())
		if err != nil || size < 64<<10 || size > 1<<50 {
			n.failf("%q is not a size from 64KiB up, such as 512MiB or 2GB", n.Value)
		}
		f.Size = int64(size)
	}})
}

// readSwitch reads the key `feed` of a table or a rollup.
func (f *Feed) readSwitch(n node) {
	if n.boolean() {
		f.Tables = append(f.Tables, n.path[len(n.path)-2])
	}
}

func (c *Config) readIndexes(n node) {
	for _, n := range n.items() {
		var index Index
		n.object(
			field{"table", into(&index.Table, readTableName)},
			field{"url", into(&index.URL, readClusterURL)},
			field{"index", into(&index.Name, readIndexName)},
			field{"username", into(&index.Username, node.text)},
			field{"password", into(&index.Password, node.secret)},
			field{"apiKey", into(&index.APIKey, node.secret)},
			field{"tls", into(&index.TLS, readTLS)},
		)
		switch {
		case index.Table == "" || index.URL == "" || index.Name == "":
			n.failf("table, url and index are all needed")
		case (index.Username == "") != (index.Password == Secret{}):
			n.failf("username and password go together")
		case index.Username != "" && index.APIKey != Secret{}:
			n.failf("give username and password, or apiKey, but not both")
		case index.TLS != nil && !strings.HasPrefix(index.URL, "https:"):
			n.failf("tls needs a url that starts with https://")
		case slices.ContainsFunc(c.Indexes, func(other Index) bool { return other.URL == index.URL && other.Name == index.Name }):
			n.failf("index %q is listed twice; an index holds one table", index.Name)
		}
		c.Indexes, c.Feed.Tables = append(c.Indexes, index), append(c.Feed.Tables, index.Table)
	}
}

func readTableName(n node) string {
	if err := limits.CheckTableName(n.text()); err != nil {
		n.failf("%v", err)
	}
	return n.Value
}

// readClusterURL never quotes the value, which may hold a password.
func readClusterURL(n node) string {
	u, err := url.Parse(n.text())
	switch {
	case strings.Contains(n.Value, "@"):
		n.failf("the url may not hold a login; use username and password: {env: NAME}")
	case err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" || strings.ContainsAny(n.Value, "?#"):
		n.failf("expected the cluster's address, as in http://127.0.0.1:9200")
	default:
		return strings.TrimRight(u.String(), "/")
	}
	return ""
}

// indexName leaves room, within the cluster's 255 bytes, for the alias that writes go through.
var indexName = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]{0,199}$`)

func readIndexName(n node) string {
	if !indexName.MatchString(n.text()) {
		n.failf("%q cannot be an index, whose name is up to 200 lower-case letters, digits, '.', '_' and '-', and starts with a letter or digit", n.Value)
	}
	return n.Value
}
