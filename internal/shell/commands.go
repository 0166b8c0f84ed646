package shell

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"counterd/base/suggest"
	"counterd/internal/shell/syntax"
)

// action carries out a statement whose arguments were all found valid.
type action func(context.Context) error

type command struct {
	// parse reads the arguments and calls no server.
	parse func(*Shell, *arguments) action
	// help is a summary line, then details. Other names for a command have none.
	help string
}

var commands map[string]command

func commandNames() []string { return slices.Sorted(maps.Keys(commands)) }

func init() {
	commands = map[string]command{
		"create": {(*Shell).create, `Make a table with the given families.
  create 't', 'f1', {NAME => 'f2', TTL => 86400}
  create 'ns:t', 'f', {CHANGE_FEED => true}
A TTL is in seconds from a cell's last write.`},
		"alter": {(*Shell).alter, `Add, change or delete families.
  alter 't', 'f3'
  alter 't', NAME => 'f2', TTL => 'FOREVER'
  alter 't', 'delete' => 'f1'
  alter 't', CHANGE_FEED => true`},
		"list":        {(*Shell).list, "List the tables, or those that match a regular expression.\n  list\n  list 'ns:.*'"},
		"describe":    {(*Shell).describe, "Show a table's families and settings.\n  describe 't'"},
		"exists":      {(*Shell).exists, "Say whether a table exists.\n  exists 't'"},
		"disable":     {setDisabled(true), "Make a table refuse reads and writes.\n  disable 't'"},
		"enable":      {setDisabled(false), "Undo disable.\n  enable 't'"},
		"is_disabled": {isDisabled(true), "Say whether a table is disabled.\n  is_disabled 't'"},
		"is_enabled":  {isDisabled(false), "Say whether a table is enabled.\n  is_enabled 't'"},
		"truncate":    {(*Shell).truncate, "Delete every row of a table.\n  truncate 't'"},
		"drop":        {(*Shell).drop, "Delete a table that is disabled.\n  disable 't'\n  drop 't'"},

		"put": {(*Shell).put, `Write a cell. Even a number is stored as text; incr makes counters.
  put 't', 'r', 'f:q', 'value'
  put 't', "\x00\x01", 'f:q', 'value', 1700000000000
In double quotes \x00 is one byte. The last argument is a timestamp in milliseconds.`},
		"incr":        {(*Shell).incr, "Add to a counter, by 1 unless told.\n  incr 't', 'r', 'f:q'\n  incr 't', 'r', 'f:q', -5"},
		"get_counter": {(*Shell).getCounter, "Read a counter.\n  get_counter 't', 'r', 'f:q'"},
		"get": {(*Shell).get, `Read a row, or some of its cells.
  get 't', 'r'
  get 't', 'r', 'f1', 'f2:q:toLong'
  get 't', 'r', {COLUMNS => ['f:a', 'f:b'], TIMERANGE => [1000, 2000]}
It also takes TIMESTAMP, FILTER, FORMATTER and MAXLENGTH; see help 'scan'.`},
		"scan": {(*Shell).scan, `Read rows in order.
  scan 't'
  scan 't', {STARTROW => 'a', STOPROW => 'm', COLUMNS => ['f1', 'f2:q:toLong'], LIMIT => 10}
  scan 't', {ROWPREFIXFILTER => ['a', 'x'], REVERSED => true, TIMERANGE => [1000, 2000]}
  scan 't', {FILTER => "PrefixFilter('a') AND ValueFilter(=, 'substring:x')"}
  scan 't', {FORMATTER => 'toString'}
The last shows counters and other typed values as text. It also takes TIMESTAMP and MAXLENGTH.
Comparators: binary:, binaryprefix:, substring:, regexstring:, number:
Converters: ` + strings.Join(slices.Sorted(maps.Keys(converters)), ", ") + `
Filters: ` + strings.Join(syntax.FilterNames(), ", ")},
		"count": {(*Shell).count, `Count rows. It takes the options of scan.
  count 't'
  count 't', {ROWPREFIXFILTER => 'a', INTERVAL => 100000}`},
		"delete": {(*Shell).deleteCell, "Delete a cell.\n  delete 't', 'r', 'f:q'"},
		"deleteall": {(*Shell).deleteAll, `Delete a row, one of its families or cells, or all rows with a prefix.
  deleteall 't', 'r'
  deleteall 't', 'r', 'f'
  deleteall 't', {ROWPREFIXFILTER => 'p'}`},

		"help": {(*Shell).help, "List the commands, or explain one.\n  help 'scan'"},
		"exit": {exit, "Leave the shell."},

		"quit":              {parse: exit},
		"desc":              {parse: (*Shell).describe},
		"truncate_preserve": {parse: (*Shell).truncate},
		"create_namespace":  {parse: noOp},
		"drop_namespace":    {parse: noOp},
		"flush":             {parse: noOp},
		"compact":           {parse: noOp},
		"major_compact":     {parse: noOp},
	}
}

func exit(*Shell, *arguments) action {
	return func(context.Context) error { return errExit }
}

func (s *Shell) help(a *arguments) action {
	var topics []string
	list := "Commands, as in the HBase shell:\n"
	for _, name := range commandNames() {
		if summary, _, _ := strings.Cut(commands[name].help, "\n"); summary != "" {
			topics = append(topics, name)
			list += fmt.Sprintf("  %-12s %s\n", name, summary)
		}
	}
	text := list + "For examples, type help 'COMMAND'."
	if a.more() {
		topic := a.next("a command")
		if text = commands[topic.Text].help; text == "" {
			a.fail(topic.At, "there is no help on %.40q; %s", topic.Text, suggest.Hint(topic.Text, topics))
		}
	}
	return func(context.Context) error {
		s.printf("%s\n", text)
		return nil
	}
}
