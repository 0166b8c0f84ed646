package rig

import (
	"crypto/tls"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

// Options are the command line's flags.
type Options struct {
	Rounds       int           `group:"Sizes:" default:"1" help:"Times to repeat each measurement; medians are reported."`
	Events       int           `group:"Sizes:" default:"2000000" help:"Events in a backlog."`
	Duration     time.Duration `group:"Sizes:" default:"2s" help:"Length of each run of calls or of steady events."`
	Rate         int           `group:"Sizes:" default:"100000" help:"Steady events a second."`
	Callers      int           `group:"Sizes:" default:"64" help:"Callers when measuring calls a second."`
	CallRate     int           `group:"Sizes:" default:"1000" help:"Reads a second, and as many increments, when measuring latency."`
	Groups       int           `group:"Sizes:" default:"100000" help:"Groups that a top 10 is taken from."`
	LiveIDs      int           `group:"Sizes:" default:"10000000" name:"live-ids" help:"Ids that are stored before ingest with ids is timed."`
	ScaleEvents  int           `group:"Sizes:" default:"50000000" help:"Events, and ads, in the larger run of the scale scenario."`
	ScanRows     int           `group:"Sizes:" default:"10000000" help:"Rows in the larger table that prefixes are read from."`
	ReportEvents int           `group:"Sizes:" default:"3000000" help:"Events that the reports are taken from."`
	Settle       time.Duration `group:"Sizes:" default:"10s" help:"The pause between the import of those events and the first report."`
	Kills        int           `group:"Sizes:" default:"200" help:"Times that chaos kills the server."`
	Soak         time.Duration `group:"Sizes:" default:"20m" help:"Length of the soak."`
	Expiry       time.Duration `group:"Sizes:" default:"70s" help:"How long cells that expire are written, at each rate."`
	Seed         uint64        `group:"Sizes:" default:"1" help:"Seed of the events and keys."`

	Kafka    string        `group:"What to run:" default:"embedded" enum:"embedded,apache" help:"The broker to start: embedded, or apache, which needs Java and Maven."`
	Peers    []string      `group:"What to run:" placeholder:"NAME" help:"Peers to measure too, or all. They are installed on first use."`
	WarmUp   time.Duration `group:"What to run:" default:"20s" help:"How long Flink and Kafka Streams count before they are timed, and Apache Kafka carries steady traffic before latency is."`
	Binary   string        `group:"What to run:" type:"existingfile" placeholder:"FILE" help:"A counterd to run, instead of building one."`
	Memory   int           `group:"What to run:" default:"512" help:"The server's memory budget, in MiB."`
	Cores    int           `group:"What to run:" name:"gomaxprocs" placeholder:"N" help:"The server's GOMAXPROCS; by default, Go's own choice."`
	Dir      string        `group:"What to run:" type:"existingdir" placeholder:"DIR" help:"Where the stores keep their data; by default the temporary folder."`
	Out      string        `group:"What to run:" default:"loadtest-results" help:"The folder for the report, the server's log and profiles."`
	Profile  bool          `group:"What to run:" help:"Save a CPU profile of the server for each measurement."`
	Deadline time.Duration `group:"What to run:" default:"1h" help:"Give up on a scenario after this long."`

	Own OwnServers `embed:"" group:"Your own servers:"`
}

// OwnServers names an operator's counterd and Kafka, and what may be written there.
type OwnServers struct {
	Server        string   `placeholder:"URL" help:"A running counterd to measure, whose config includes what --print-config prints."`
	Token         string   `env:"COUNTERD_TOKEN" help:"Its access token."`
	CA            string   `name:"ca" placeholder:"FILE" help:"PEM certificates to trust for it instead of the system's."`
	Table         string   `placeholder:"NAME" help:"The only table to write to."`
	Topic         string   `placeholder:"NAME" help:"The only topic to write to. It must exist."`
	Prefix        string   `default:"loadtest_" help:"Start of the names of the stream and rollups that count the topic."`
	Brokers       []string `placeholder:"HOST:PORT" help:"The Kafka that holds the topic."`
	KafkaTLS      bool     `name:"kafka-tls" help:"Reach Kafka over TLS."`
	KafkaSASL     string   `name:"kafka-sasl" default:"none" enum:"none,plain,scram-sha-256,scram-sha-512" help:"One of ${enum}."`
	KafkaUser     string   `placeholder:"NAME" help:"The SASL user."`
	KafkaPassword string   `env:"LOADTEST_KAFKA_PASSWORD" help:"The SASL password."`
}

// Attached reports whether the run measures an operator's servers, and starts none.
func (o *Options) Attached() bool { return o.Own.Server != "" }

// Validate refuses flags that contradict each other.
func (o *Options) Validate() error {
	switch {
	case min(o.Rounds, o.Rate, o.Callers, o.CallRate, o.Groups, o.LiveIDs, o.Kills, o.Memory) < 1:
		return errors.New("sizes must be at least 1")
	case min(o.Events, o.ScaleEvents, o.ScanRows, o.ReportEvents) < 1000:
		return errors.New("--events, --scale-events, --report-events and --scan-rows must be at least 1000")
	case o.Duration < 10*time.Millisecond:
		return errors.New("--duration must be at least 10ms")
	case o.Cores < 0:
		return errors.New("--gomaxprocs must be at least 1")
	case o.Expiry < 2*time.Second:
		return errors.New("--expiry must be at least 2s")
	case o.Soak < 10*time.Second:
		return errors.New("--soak must be at least 10s")
	case !o.Attached() && o.Own.Brokers != nil:
		return errors.New("--brokers needs --server: name the counterd that reads them")
	case o.Attached() && (o.Own.Brokers == nil || o.Own.Topic == "" || o.Own.Table == ""):
		return errors.New("--server needs --brokers, and the --topic and --table that may be written to")
	case o.Attached() && (o.Peers != nil || o.Profile || o.Binary != "" || o.Cores != 0 || o.Kafka != "embedded"):
		return errors.New("--peers, --profile, --binary, --gomaxprocs and --kafka are for servers that the load test starts, not --server")
	}
	return nil
}

func (o *OwnServers) kafkaOptions() []kgo.Opt {
	var options []kgo.Opt
	if o.KafkaTLS {
		options = append(options, kgo.DialTLSConfig(&tls.Config{}))
	}
	auth := scram.Auth{User: o.KafkaUser, Pass: o.KafkaPassword}
	switch o.KafkaSASL {
	case "plain":
		options = append(options, kgo.SASL(plain.Auth{User: auth.User, Pass: auth.Pass}.AsMechanism()))
	case "scram-sha-256":
		options = append(options, kgo.SASL(auth.AsSha256Mechanism()))
	case "scram-sha-512":
		options = append(options, kgo.SASL(auth.AsSha512Mechanism()))
	}
	return options
}
