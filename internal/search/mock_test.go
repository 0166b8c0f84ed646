package search_test

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
)

type object = map[string]any

// mock is as much of a cluster as the stories need, with its traps. They also run
// against the real thing, which keeps it honest. It forgets a delete's version at once.
type mock struct {
	mu      sync.Mutex
	indexes map[string]*mockIndex
	// noExpensiveQueries is the opposite of search.allow_expensive_queries.
	noExpensiveQueries bool
}

type mockIndex struct {
	name     string
	settings object
	aliases  object
	mappings object
	docs     map[string]mockDoc
	// searchable are the documents at the last refresh.
	searchable map[string]mockDoc
}

type mockDoc struct {
	version int64
	source  object
}

func decode(data []byte) (o object) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	_ = decoder.Decode(&o)
	return o
}

// dig follows keys into nested objects.
func dig(value any, keys ...string) any {
	for _, key := range keys {
		o, _ := value.(object)
		value = o[key]
	}
	return value
}

func number(value any) int64 {
	text, _ := value.(json.Number)
	n, _ := text.Int64()
	return n
}

func failure(kind string) object { return object{"error": object{"type": kind, "reason": "mocked"}} }

func (m *mock) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	m.mu.Lock()
	defer m.mu.Unlock()
	name, action, _ := strings.Cut(r.URL.Path[1:], "/")
	status, reply := m.answer(r.Method, name, action, body)
	if r.URL.Query().Get("filter_path") == "errors" {
		delete(reply, "items")
	}
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(reply)
}

func (m *mock) resolve(name string) *mockIndex {
	for _, index := range m.indexes {
		if index.name == name || index.aliases[name] != nil {
			return index
		}
	}
	return nil
}

func (m *mock) create(name string) *mockIndex {
	m.indexes[name] = &mockIndex{name: name, settings: object{"index.uuid": rand.Text()}, aliases: object{}, mappings: object{"properties": object{}}, docs: map[string]mockDoc{}}
	return m.indexes[name]
}

func (m *mock) answer(method, name, action string, body []byte) (int, object) {
	index, request := m.resolve(name), decode(body)
	switch {
	case name == "_aliases":
		for _, step := range request["actions"].([]any) {
			for verb, args := range step.(object) {
				if index = m.indexes[dig(args, "index").(string)]; index == nil {
					return 404, failure("index_not_found_exception")
				}
				if index.aliases[dig(args, "alias").(string)] = (object{}); verb == "remove" {
					delete(index.aliases, dig(args, "alias").(string))
				}
			}
		}
	case name == "_cluster":
		m.noExpensiveQueries = dig(request, "transient", "search.allow_expensive_queries") == false
	case action == "_bulk":
		if index == nil && name == strings.ToLower(name) {
			index = m.create(name)
		}
		return index.bulk(body)
	case method == http.MethodPut && action == "":
		index = m.create(name)
		index.putMapping(request["mappings"])
		aliases, _ := request["aliases"].(object)
		maps.Copy(index.aliases, aliases)
		settings, _ := request["settings"].(object)
		maps.Copy(index.settings, settings)
	case index == nil:
		return 404, failure("index_not_found_exception")
	case method == http.MethodDelete:
		delete(m.indexes, name)
	case method == http.MethodGet:
		return 200, object{index.name: object{"aliases": index.aliases, "mappings": index.mappings, "settings": index.settings}}
	case action == "_mapping":
		if index.putMapping(request); countFields(index.mappings) > 1000 {
			return 400, failure("illegal_argument_exception")
		}
	case action == "_settings":
		maps.Copy(index.settings, request)
	case action == "_search" && m.noExpensiveQueries && bytes.Contains(body, []byte(`"counterd.key"`)):
		return 400, failure("search_phase_execution_exception")
	case action == "_search" && index.settings["index.max_result_window"] != nil && number(request["size"]) > number(index.settings["index.max_result_window"]):
		return 400, failure("search_phase_execution_exception")
	case action == "_refresh":
		index.searchable = maps.Clone(index.docs)
	case action == "_search":
		hits := []object{}
		for _, id := range slices.Sorted(maps.Keys(index.searchable)) {
			if doc := index.searchable[id]; len(hits) < int(number(request["size"])) && matches(request["query"], doc.source) {
				hits = append(hits, object{"_id": id, "_source": doc.source})
			}
		}
		return 200, object{"_shards": object{"successful": 1}, "hits": object{"hits": hits}}
	}
	return 200, object{}
}

func (index *mockIndex) putMapping(mapping any) {
	settings, _ := mapping.(object)
	for key, value := range settings {
		if key != "properties" {
			index.mappings[key] = value
			continue
		}
		for path, property := range value.(object) {
			properties := index.mappings["properties"].(object)
			if parent, leaf, nested := strings.Cut(path, "."); nested {
				if properties[parent] == nil {
					properties[parent] = object{"properties": object{}}
				}
				properties, path = dig(properties, parent, "properties").(object), leaf
			}
			properties[path] = property
		}
	}
}

func countFields(mapping any) (n int) {
	for _, key := range []string{"properties", "fields"} {
		children, _ := dig(mapping, key).(object)
		for _, child := range children {
			n += 1 + countFields(child)
		}
	}
	return n
}

func (index *mockIndex) bulk(body []byte) (int, object) {
	var items []object
	failed := false
	for lines := bytes.Split(bytes.TrimSpace(body), []byte("\n")); len(lines) > 0; lines = lines[1:] {
		for verb, args := range decode(lines[0]) {
			id, doc := dig(args, "_id").(string), mockDoc{version: number(dig(args, "version"))}
			if len(id) > 512 {
				return 400, failure("action_request_validation_exception")
			}
			if verb == "index" {
				lines = lines[1:]
				doc.source = decode(lines[0])
			}
			status, outcome := index.write(verb, id, doc)
			outcome["status"], failed = status, failed || outcome["error"] != nil
			items = append(items, object{verb: outcome})
		}
	}
	return 200, object{"errors": failed, "items": items}
}

func (index *mockIndex) write(verb, id string, doc mockDoc) (int, object) {
	if index == nil {
		return 400, failure("invalid_index_name_exception")
	}
	old, exists := index.docs[id]
	switch {
	case verb == "index" && index.settings["index.default_pipeline"] != nil: // it has no pipelines
		return 400, failure("illegal_argument_exception")
	case verb == "index" && hasImmenseTerm(index.mappings, doc.source):
		return 400, object{"error": object{"type": "illegal_argument_exception", "reason": "immense term", "caused_by": object{"type": "max_bytes_length_exceeded_exception"}}}
	case exists && old.version >= doc.version:
		return 409, failure("version_conflict_engine_exception")
	case verb == "delete" && !exists:
		return 404, object{}
	case verb == "delete":
		delete(index.docs, id)
	case doc.source == nil || !fits(index.mappings, doc.source):
		return 400, failure("mapper_parsing_exception")
	default:
		index.docs[id] = doc
	}
	return 200, object{}
}

func fits(mapping, value any) bool {
	switch dig(mapping, "type") {
	case "long", "double":
		_, ok := value.(json.Number)
		return ok
	case "ip":
		_, err := netip.ParseAddr(value.(string))
		return err == nil
	}
	fields, _ := value.(object)
	for name, value := range fields {
		if strings.TrimSpace(name) == "" || strings.Contains(name, ".") || !fits(dig(mapping, "properties", name), value) {
			return false
		}
	}
	return true
}

func hasImmenseTerm(mapping, value any) bool {
	if text, ok := value.(string); ok {
		return len(text) > 32766 && dig(mapping, "type") == "keyword" && dig(mapping, "ignore_above") == nil
	}
	fields, _ := value.(object)
	for name, value := range fields {
		if hasImmenseTerm(dig(mapping, "properties", name), value) {
			return true
		}
	}
	return false
}

func matches(query any, source object) bool {
	if bounds := dig(query, "range", "counterd.version"); bounds != nil {
		version := dig(source, "counterd", "version")
		return version != nil && number(version) < number(dig(bounds, "lt"))
	}
	if bounds := dig(query, "range", "counterd.key"); bounds != nil {
		key, _ := dig(source, "counterd", "key").(string)
		end, bounded := dig(bounds, "lt").(string)
		return key >= dig(bounds, "gte").(string) && (!bounded || key < end)
	}
	if anyOf, ok := dig(query, "bool", "should").([]any); ok {
		return slices.ContainsFunc(anyOf, func(q any) bool { return matches(q, source) })
	}
	allOf, _ := dig(query, "bool", "filter").([]any)
	return !slices.ContainsFunc(allOf, func(q any) bool { return !matches(q, source) })
}
