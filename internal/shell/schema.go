package shell

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	pb "counterd/api/counterd/v1"
	"counterd/internal/shell/syntax"
)

var (
	familyTuning = []string{
		"BLOCKCACHE", "BLOCKSIZE", "BLOOMFILTER", "CACHE_BLOOMS_ON_WRITE", "CACHE_DATA_IN_L1", "CACHE_DATA_ON_WRITE",
		"CACHE_INDEX_ON_WRITE", "COMPRESSION", "COMPRESSION_COMPACT", "COMPRESS_TAGS", "DATA_BLOCK_ENCODING",
		"DFS_REPLICATION", "ENCODE_ON_DISK", "EVICT_BLOCKS_ON_CLOSE", "INDEX_BLOCK_ENCODING", "IN_MEMORY",
		"IN_MEMORY_COMPACTION", "IS_MOB", "MOB_COMPACT_PARTITION_POLICY", "MOB_THRESHOLD", "NEW_VERSION_BEHAVIOR",
		"PREFETCH_BLOCKS_ON_OPEN", "STORAGE_POLICY",
	}
	tableTuning = []string{
		"COMPACTION_ENABLED", "DEFERRED_LOG_FLUSH", "DURABILITY", "FLUSH_POLICY", "MAX_FILESIZE", "MEMSTORE_FLUSHSIZE",
		"MERGE_ENABLED", "NORMALIZATION_ENABLED", "NUMREGIONS", "OWNER", "PRIORITY", "REGION_MEMSTORE_REPLICATION",
		"REGION_REPLICATION", "SPLITALGO", "SPLITS", "SPLITS_FILE", "SPLIT_ENABLED", "SPLIT_POLICY",
	}
)

// schema is what the arguments of create or alter ask for.
type schema struct {
	families   []*pb.Family
	keepTTL    []string // families named without a TTL
	drop       []string
	changeFeed *bool
}

func (a *arguments) schema() (s schema) {
	for a.more() {
		for _, spec := range items(a.next("a family")) {
			if spec.Kind == syntax.Hash {
				a.schemaHash(&s, spec)
			} else {
				s.families = append(s.families, &pb.Family{Name: a.text(spec)})
				s.keepTTL = append(s.keepTTL, spec.Text)
			}
		}
	}
	return s
}

// schemaHash reads a hash, which is about a family if it has a NAME.
func (a *arguments) schemaHash(s *schema, hash syntax.Value) {
	var name, method, ttl *syntax.Value
	refuseCoprocessor := a.refusing("to keep a search index in step with a table, list it under indexes: in the config")
	nested := func(pair syntax.Pair) {
		for _, inner := range pair.Value.Pairs {
			if strings.Contains(strings.ToLower(inner.Key.Text), "coprocessor") {
				refuseCoprocessor(inner)
			}
		}
		a.ignore(strings.ToUpper(pair.Key.Text))
	}
	a.apply(hash, a.ignoring(settings{
		"NAME":               func(p syntax.Pair) { name = &p.Value },
		"METHOD":             func(p syntax.Pair) { method = &p.Value },
		"TTL":                func(p syntax.Pair) { ttl = &p.Value },
		"DELETE":             func(p syntax.Pair) { s.drop = append(s.drop, a.text(p.Value)) },
		"CHANGE_FEED":        func(p syntax.Pair) { s.changeFeed = new(a.boolean(p.Value)) },
		"VERSIONS":           a.refusing(oneVersion, "1"),
		"MIN_VERSIONS":       a.refusing("a cell is gone once its TTL has passed", "0"),
		"KEEP_DELETED_CELLS": a.refusing("a deleted cell is gone", "false"),
		"REPLICATION_SCOPE":  a.refusing("counterd does not replicate; CHANGE_FEED => true records a table's changes", "0"),
		"READONLY":           a.refusing("hand out read tokens instead", "false"),
		"ENCRYPTION":         a.refusing("keep the data folder on an encrypted disk"),
		"ENCRYPTION_KEY":     a.refusing("keep the data folder on an encrypted disk"),
		"COPROCESSOR":        refuseCoprocessor,
		"CONFIGURATION":      nested,
		"METADATA":           nested,
		"TABLE_ATTRIBUTES":   nested,
	}, slices.Concat(familyTuning, tableTuning)...))

	switch {
	case name == nil && ttl != nil:
		a.fail(ttl.At, "a TTL belongs to a family, as in {NAME => 'f', TTL => 86400}")
	case method == nil || method.Text == "table_att":
		if name == nil {
			return
		}
		family := &pb.Family{Name: a.text(*name)}
		if ttl != nil {
			family.TtlSeconds = a.ttl(*ttl)
		} else {
			s.keepTTL = append(s.keepTTL, family.Name)
		}
		s.families = append(s.families, family)
	case name == nil:
		a.fail(method.At, "this METHOD needs a NAME")
	case method.Text == "delete":
		s.drop = append(s.drop, a.text(*name))
	case method.Text == "table_att_unset" && strings.EqualFold(name.Text, "CHANGE_FEED"):
		s.changeFeed = new(false)
	case method.Text == "table_att_unset" || method.Text == "table_conf_unset":
		a.ignore(method.Text)
	default:
		a.fail(method.At, "expected one of the methods delete, table_att, table_att_unset and table_conf_unset")
	}
}

var (
	ttlUnits = []struct {
		name    string
		seconds int64
	}{{"DAY", 86400}, {"HOUR", 3600}, {"MINUTE", 60}, {"SECOND", 1}}

	// The first form is that of describe; in the second, groups follow ttlUnits.
	ttlInSeconds = regexp.MustCompile(`^(\d{1,10})(?: SECONDS?(?: \(.*\))?)?$`)
	ttlInUnits   = regexp.MustCompile(`^(?:(\d{1,9}) DAYS? ?)?(?:(\d{1,9}) HOURS? ?)?(?:(\d{1,9}) MINUTES? ?)?(?:(\d{1,9}) SECONDS?)?$`)
)

// ttl returns seconds, or 0 for FOREVER, which HBase also writes as the largest int32.
func (a *arguments) ttl(value syntax.Value) (seconds int64) {
	text := strings.ToUpper(value.Text)
	if match := ttlInSeconds.FindStringSubmatch(text); match != nil {
		seconds, _ = strconv.ParseInt(match[1], 10, 64)
	} else if match := ttlInUnits.FindStringSubmatch(text); match != nil {
		for i, unit := range ttlUnits {
			n, _ := strconv.ParseInt(match[i+1], 10, 64)
			seconds += n * unit.seconds
		}
	}
	if text == "FOREVER" || seconds == math.MaxInt32 {
		return 0
	}
	if seconds == 0 {
		a.fail(value.At, "expected a TTL in seconds above 0, or 'FOREVER'")
	}
	return seconds
}

// describeTTL gives "FOREVER", "30 SECONDS" or "90000 SECONDS (1 DAY 1 HOUR)".
func describeTTL(seconds int64) string {
	count := func(n int64, unit string) string {
		if n != 1 {
			unit += "S"
		}
		return fmt.Sprintf("%d %s", n, unit)
	}
	if seconds == 0 {
		return "FOREVER"
	}
	if seconds < 60 {
		return count(seconds, "SECOND")
	}
	var parts []string
	rest := seconds
	for _, unit := range ttlUnits {
		if rest >= unit.seconds {
			parts = append(parts, count(rest/unit.seconds, unit.name))
			rest %= unit.seconds
		}
	}
	return fmt.Sprintf("%d SECONDS (%s)", seconds, strings.Join(parts, " "))
}
