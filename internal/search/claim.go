package search

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
)

// A generation is one unbroken run of writes to an index: each start and each
// failure begins another. It has its own alias and its own range of versions.
//
// Invariant: the index's mapping records the generation before anything is
// written under it. So versions never go back, whatever becomes of the store or
// of any clock.
//
// All writes go through the alias. Its name has a capital letter, which is illegal in an index
// name, so a write to a deleted index fails instead of creating one without a mapping. The
// previous alias is removed, which fences off requests that timed out: one that arrived late
// could revive a document whose tombstone has expired.
const (
	aliasInfix      = "-Counterd-"
	generationShift = 36
	// versionStep keeps our versions ahead of manual edits, each of which adds one.
	versionStep = 16
)

var errIndexGone = errors.New("the index has been deleted, replaced or taken over")

// owner is what counterd keeps in the _meta of an index's mapping.
type owner struct {
	Store      string `json:"store"`
	Epoch      string `json:"epoch"`
	Table      string `json:"table"`
	Generation int64  `json:"generation"`
}

type indexInfo struct {
	Aliases  map[string]any
	Mappings struct {
		Meta map[string]json.RawMessage `json:"_meta"`
		property
	}
	Settings map[string]any
}

// identity changes when an index is made again, or restored from a snapshot.
func (i *indexInfo) identity() string {
	return fmt.Sprint(i.Settings["index.uuid"], "/", i.Settings["index.history.uuid"])
}

// number returns a numeric setting, or fallback if the index has none.
func (i *indexInfo) number(setting string, fallback int) int {
	if n, err := strconv.Atoi(fmt.Sprint(i.Settings[setting])); err == nil {
		return n
	}
	return fallback
}

func (c *cluster) inspect(ctx context.Context, path string) (*indexInfo, error) {
	var byName map[string]*indexInfo
	if err := c.call(ctx, http.MethodGet, path+"?flat_settings=true", nil, &byName); err != nil {
		return nil, err
	}
	if byName[c.Name] == nil {
		return nil, fmt.Errorf("%q is an alias or a data stream; name an index for counterd alone", c.Name)
	}
	return byName[c.Name], nil
}

// claim starts a generation, making the index if there is none.
func (m *mirror) claim(ctx context.Context, us owner) error {
	c, path := m.cluster, "/"+m.cluster.Name
	info, err := c.inspect(ctx, path)
	if statusOf(err) == http.StatusNotFound {
		return m.create(ctx, us)
	}
	if err != nil {
		return err
	}
	last, err := m.checkOwner(ctx, info, us)
	if err != nil {
		return err
	}
	p := &m.progress
	if p.Identity != info.identity() || last < p.Generation || last > p.Claimed {
		p.Source = "" // the index is not as this store left it
	}
	alias, err := m.reserve(&us, last)
	if err != nil {
		return err
	}

	meta := object{}
	for key, value := range info.Mappings.Meta {
		meta[key] = value
	}
	meta["counterd"] = us
	if err := c.call(ctx, http.MethodPut, path+"/_mapping", baseMapping(meta), nil); err != nil {
		return err
	}
	actions := []object{{"add": object{"index": c.Name, "alias": alias}}}
	for old := range info.Aliases {
		if strings.HasPrefix(old, c.Name+aliasInfix) {
			actions = append(actions, object{"remove": object{"index": c.Name, "alias": old}})
		}
	}
	if err := c.call(ctx, http.MethodPost, "/_aliases", object{"actions": actions}, nil); err != nil {
		return err
	}
	claimed, err := c.inspect(ctx, "/"+alias)
	if err != nil {
		return err
	}
	if claimed.identity() != info.identity() {
		return errIndexGone
	}
	return m.begin(us, alias, claimed, last == 0)
}

// create makes the index and claims it in one request, since each change to a cluster's state is slow.
func (m *mirror) create(ctx context.Context, us owner) error {
	m.progress.Source = ""
	alias, err := m.reserve(&us, 0)
	if err != nil {
		return err
	}
	index := object{"mappings": baseMapping(object{"counterd": us}), "aliases": object{alias: object{}}}
	if err := m.cluster.call(ctx, http.MethodPut, "/"+m.cluster.Name, index, nil); err != nil {
		return err
	}
	claimed, err := m.cluster.inspect(ctx, "/"+alias)
	if err != nil {
		return err
	}
	if _, err := m.checkOwner(ctx, claimed, us); err != nil {
		return err
	}
	return m.begin(us, alias, claimed, true)
}

// reserve picks a generation above both the index's last one and every one that this store has tried.
func (m *mirror) reserve(us *owner, last int64) (alias string, err error) {
	us.Generation = max(m.progress.Claimed, last) + 1
	m.progress.Claimed = us.Generation
	return m.cluster.Name + aliasInfix + strconv.FormatInt(us.Generation, 10), m.save()
}

// begin starts writing under a generation that the index has recorded.
func (m *mirror) begin(us owner, alias string, claimed *indexInfo, unwritten bool) error {
	m.path, m.version = "/"+alias, us.Generation<<generationShift
	m.fields, m.searchOptions, m.unwritten = readFields(claimed), claimed.searchOptions(), unwritten
	p := &m.progress
	p.Identity, p.Generation, p.Epoch = claimed.identity(), us.Generation, us.Epoch
	return m.save()
}

// checkOwner refuses an index that is not ours to write, and returns its last generation.
func (m *mirror) checkOwner(ctx context.Context, info *indexInfo, us owner) (int64, error) {
	const remedy = "delete it, or name another index"
	var was owner
	_ = json.Unmarshal(info.Mappings.Meta["counterd"], &was) // anything else is no owner
	switch p := m.progress; {
	case was.Store == "":
		ids, err := m.cluster.find(ctx, "/"+m.cluster.Name, info.searchOptions(), object{"match_all": object{}})
		if len(ids) > 0 {
			err = errors.New("the index holds documents that counterd did not make; " + remedy)
		}
		return 0, err
	case was.Store != us.Store:
		return 0, errors.New("the index belongs to another counterd store; " + remedy)
	case was.Table != us.Table:
		return 0, fmt.Errorf("the index holds table %.100q; %s", was.Table, remedy)
	case was.Epoch != us.Epoch && p.Epoch == us.Epoch && p.Identity == info.identity() && was.Generation > p.Generation:
		return 0, errors.New("a server restored from this one's backup has taken the index over; " + remedy)
	}
	return was.Generation, nil
}

// probe notices the loss of an index that has nothing to write.
func (m *mirror) probe(ctx context.Context) error {
	info, err := m.cluster.inspect(ctx, m.path+"/_settings")
	if statusOf(err) == http.StatusNotFound || err == nil && info.identity() != m.progress.Identity {
		return errIndexGone
	}
	return err
}
