package peers

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"time"
)

// Database is a peer that holds the rows of the reports workload, and answers SQL in its own process.
//
// Each has the tables hourly and daily, with the columns hour or day (counted from 1970), campaign,
// country, device, events, clicks and spend (in units of 1/CostScale).
type Database struct {
	Name string
	// Reach is the aggregate that counts distinct users in a third table, reach, by day and campaign.
	// It is empty if the peer cannot store sketches.
	Reach   string
	enums   bool // each field has an enum type of its own name
	program installer
}

// Databases lists the peers that answer reports.
func Databases() []Database {
	return []Database{
		{Name: DuckDB.Name, program: python("duckdb", "reports.py"), enums: true},
		{Name: ClickHouse.Name, program: python("clickhouse", "reports.py"), Reach: "uniqCombined64Merge(14)(users)"},
	}
}

// Literal returns a value of a field in SQL, typed so that a comparison converts no column.
func (d Database) Literal(field, value string) string {
	literal := "'" + strings.ReplaceAll(value, "'", "''") + "'"
	if d.enums {
		return literal + "::" + field
	}
	return literal
}

// Session is a running Database. It is not safe for concurrent use.
type Session struct {
	Database
	// DiskBytes is the size of its tables.
	DiskBytes int64

	*process
}

// Open installs and starts the peer, and has it sum the events of in.File. The caller must Close the session.
func (d Database) Open(ctx context.Context, in Input) (*Session, error) {
	command, err := d.program.command(ctx, d.Name)
	if err != nil {
		return nil, err
	}
	file, err := filepath.Abs(in.File)
	if err != nil {
		return nil, err
	}
	s := &Session{Database: d}
	if s.process, err = start(ctx, d.Name, in.Dir, append(command, file)...); err != nil {
		return nil, err
	}
	if err := s.scan(&s.DiskBytes); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Query runs one line of SQL. The peer times it, so the pipes to and from it cost nothing.
func (s *Session) Query(sql string) (rows [][]string, elapsed time.Duration, err error) {
	if _, err := fmt.Fprintln(s.input, sql); err != nil {
		return nil, 0, s.failure(err)
	}
	var count int
	if err := s.scan(&elapsed, &count); err != nil {
		return nil, 0, err
	}
	for len(rows) < count {
		if !s.output.Scan() {
			return nil, 0, s.failure(fmt.Errorf("ended after %d of %d rows", len(rows), count))
		}
		rows = append(rows, strings.Split(s.output.Text(), "\t"))
	}
	return rows, elapsed, nil
}
