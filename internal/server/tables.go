package server

import (
	"slices"
	"time"

	"github.com/prometheus/common/model"

	"counterd/engine"
	"counterd/internal/config"
)

func specOf(table config.Table) engine.TableSpec {
	spec := engine.TableSpec{Name: table.Name}
	for _, family := range table.Families {
		spec.Families = append(spec.Families, engine.Family{Name: family.Name, TTL: family.TTL})
	}
	return spec
}

// draftTables creates the config's tables and families, and sets their TTLs. It removes none.
func draftTables(draft *engine.Draft, c *config.Config, confirmed bool) error {
	for _, table := range c.Tables {
		path := []string{"tables", table.Name}
		spec, _ := draft.Table(table.Name)
		if spec.Owner != "" {
			return c.Errorf(path, "the store has a rollup of this name; drop it first, or choose another name")
		}
		for _, family := range specOf(table).Families {
			switch i := slices.IndexFunc(spec.Families, func(f engine.Family) bool { return f.Name == family.Name }); {
			case i < 0:
				spec.Families = append(spec.Families, family)
			case shorter(family.TTL, spec.Families[i].TTL) && !confirmed:
				return c.Errorf(path, "a ttl of %s would delete cells of family %q; %s", model.Duration(family.TTL), family.Name, howToConfirm)
			default:
				spec.Families[i].TTL = family.TTL
			}
		}
		if err := draft.Put(spec); err != nil {
			return c.Errorf(path, "with the families that the store already has, %v", err)
		}
	}
	return nil
}

func (s *Server) needsFeed(table string) bool {
	return slices.Contains(s.applied.Load().Feed.Tables, table)
}

// shorter compares lifetimes, of which zero is for ever.
func shorter(a, b time.Duration) bool { return a != 0 && (b == 0 || a < b) }
