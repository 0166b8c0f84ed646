package main

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/alecthomas/kong"

	v1 "counterd/api/counterd/v1"
	"counterd/ingest/files"
	"counterd/internal/client"
	"counterd/internal/config"
	"counterd/internal/output"
)

// clientFlags are embedded in every command that calls a server.
type clientFlags struct {
	Server    string `default:"http://127.0.0.1:7070" placeholder:"URL" group:"Connection:" help:"The server to call; by default ${default}."`
	Token     string `group:"Connection:" help:"Access token. Other users can see a flag, so prefer the variable or a file."`
	TokenFile string `placeholder:"FILE" group:"Connection:" help:"File whose first token is to be used."`
	CA        string `name:"ca" placeholder:"FILE" group:"Connection:" help:"PEM certificates to trust instead of the system's."`
}

func (f *clientFlags) connect() (*client.Client, error) { return f.connectWith(0) }

func (f *clientFlags) connectWith(timeout time.Duration) (*client.Client, error) {
	token := f.Token
	// The file wins over the token's variable, but not over its flag.
	if f.TokenFile != "" && (token == "" || token == os.Getenv("COUNTERD_TOKEN")) {
		tokens, err := config.ReadTokens(f.TokenFile)
		if err != nil {
			return nil, err
		}
		token = tokens[0]
	}
	return client.New(client.Config{Server: f.Server, Token: strings.TrimSpace(token), CAFile: f.CA, Timeout: timeout})
}

// formatFlag is embedded in every command that prints rows.
type formatFlag struct {
	Format output.Format `default:"table" enum:"table,csv,json" help:"How to print rows: table, csv or json."`
}

func (f formatFlag) printer(std *stdio, columns ...string) *output.Printer {
	return output.New(std.out, f.Format, columns...)
}

// callFlags replace clientFlags in the commands that make a few short calls.
type callFlags struct {
	clientFlags
	Timeout time.Duration `default:"1m" group:"Connection:" help:"How long to wait for each answer; 0 is for ever."`
}

func (f *callFlags) connect() (*client.Client, error) { return f.connectWith(f.Timeout) }

// waitFlags let a read see what has been sent to Kafka.
type waitFlags struct {
	Wait    bool          `help:"First wait until all that Kafka holds now is counted."`
	WaitFor []kafkaOffset `placeholder:"TOPIC/PARTITION/OFFSET" help:"First wait until this record is counted."`
}

type kafkaOffset struct{ *v1.Offset }

func (o *kafkaOffset) UnmarshalText(text []byte) error {
	if parts := strings.Split(string(text), "/"); len(parts) == 3 {
		partition, partitionErr := strconv.ParseInt(parts[1], 10, 32)
		offset, offsetErr := strconv.ParseInt(parts[2], 10, 64)
		if partitionErr == nil && offsetErr == nil {
			o.Offset = &v1.Offset{Topic: parts[0], Partition: int32(partition), Offset: offset}
			return nil
		}
	}
	return fmt.Errorf("%q is not TOPIC/PARTITION/OFFSET, as in ad-events/0/41", text)
}

func (f waitFlags) offsets() (offsets []*v1.Offset) {
	for _, o := range f.WaitFor {
		offsets = append(offsets, o.Offset)
	}
	return offsets
}

// fileFlags are embedded in every command that reads files of events.
type fileFlags struct {
	Encoding string   `placeholder:"NAME" group:"Files:" help:"Such as windows-1252. UTF-8 by default, or UTF-16 after its byte-order mark."`
	Columns  []string `placeholder:"NAME" group:"Files:" help:"The columns of a CSV or TSV file that has no header."`
	Null     []string `placeholder:"WORD" sep:"none" group:"Files:" help:"A cell or a JSON value that stands for a missing one; may be repeated."`
	Decimal  string   `enum:",point,comma" default:"" placeholder:"MARK" group:"Files:" help:"point or comma: what comes before a fraction in a cell, if the numbers do not show it."`
	Totals   string   `enum:",skip,count,off" default:"" placeholder:"WHAT" group:"Files:" help:"skip or count a row that could be a total or an event; off counts every row, totals too."`
}

func (f fileFlags) options(format string) files.Options {
	if format == "jsonl" {
		format = files.JSON
	}
	return files.Options{Format: format, Encoding: f.Encoding, Columns: f.Columns, Cells: files.Cells{Null: f.Null, Decimal: f.Decimal, Totals: f.Totals}}
}

// rawArg is an argument that keeps its bytes, even those that are not UTF-8.
type rawArg string

func (a *rawArg) Decode(ctx *kong.DecodeContext) error {
	token, err := ctx.Scan.PopValue("text")
	*a = rawArg(token.String())
	return err
}
