package search

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
)

// maxFound is how many documents one search finds, if the index allows as many.
const maxFound = 5000

// searchOptions are what a search of one index needs in order to miss nothing.
type searchOptions struct {
	size int
	// primaries is set under segment replication, where a refresh does not wait for
	// the replicas. It cannot be the rule, since Elasticsearch refuses the preference.
	primaries bool
}

func (i *indexInfo) searchOptions() searchOptions {
	return searchOptions{
		size:      min(maxFound, i.number("index.max_result_window", maxFound)),
		primaries: strings.EqualFold(fmt.Sprint(i.Settings["index.replication.type"]), "segment"),
	}
}

// find returns the ids of some documents that match, among all that have been written.
func (c *cluster) find(ctx context.Context, path string, options searchOptions, query object) (ids []string, err error) {
	var refreshed, found struct {
		Shards   struct{ Successful, Failed int } `json:"_shards"`
		TimedOut bool                             `json:"timed_out"`
		Hits     struct {
			Hits []struct {
				ID string `json:"_id"`
			}
		}
	}
	if err := c.call(ctx, http.MethodPost, path+"/_refresh", nil, &refreshed); err != nil {
		return nil, err
	}
	path += "/_search?allow_partial_search_results=false&filter_path=_shards,timed_out,hits.hits._id"
	if options.primaries {
		path += "&preference=_primary"
	}
	search := object{"query": query, "size": options.size, "sort": []string{"_doc"}, "_source": false, "track_total_hits": false}
	err = c.call(ctx, http.MethodPost, path, search, &found)
	if err == nil && (refreshed.Shards.Failed > 0 || found.Shards.Failed > 0 || found.Shards.Successful == 0 || found.TimedOut) {
		err = errors.New("not every shard of the index answered a search")
	}
	for _, hit := range found.Hits.Hits {
		ids = append(ids, hit.ID)
	}
	return ids, err
}
