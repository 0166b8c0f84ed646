// Package config reads counterd's YAML file.
//
// A file that [Load] accepts has no unknown key and no impossible value. An
// error names the file and the line, and never quotes a secret.
package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"

	"counterd/counters/rules"

	"go.yaml.in/yaml/v3"
)

// maxFileBytes is far above any real config, and stops a data file given by mistake.
const maxFileBytes = 4 << 20

// Config is the content of one file. The zero Config is an empty file.
type Config struct {
	Kafka       Kafka
	Tables      []Table
	Sources     map[string]Source // by stream, for those that have topics
	Definitions rules.Definitions
	Feed        Feed
	Indexes     []Index

	file  string
	lines map[string]int // by key path
}

func (c *Config) sections() []field {
	return []field{
		{"kafka", c.Kafka.read},
		{"tables", c.readTables},
		{"streams", c.readStreams},
		{"rollups", c.readRollups},
		{"feed", c.Feed.read},
		{"indexes", c.readIndexes},
	}
}

// Load reads the file at path.
func Load(path string) (*Config, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("read config: %w", err)
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err != nil {
		return nil, fmt.Errorf("read config: %w", err)
	}
	return Parse(path, content)
}

// Parse reads content as the file at path, beside which relative paths start.
func Parse(path string, content []byte) (*Config, error) {
	c := &Config{file: path, lines: map[string]int{}}
	if len(content) > maxFileBytes {
		return nil, c.errorAt(0, fmt.Sprintf("a config file may hold at most %d MiB", maxFileBytes>>20))
	}
	root, err := c.parseYAML(content)
	if err != nil {
		return nil, err
	}
	r := &reader{config: c}
	node{root, r, nil}.object(c.sections()...)
	if r.err != nil {
		return nil, r.err
	}
	if err := c.checkTables(); err != nil {
		return nil, err
	}
	return c, nil
}

var (
	yamlError     = regexp.MustCompile(`^yaml: (?:line (\d+): )?(.*)`)
	unknownAnchor = regexp.MustCompile(`unknown anchor '(.*)' referenced`)
)

// parseYAML returns the one document of content, or a null if there is none.
func (c *Config) parseYAML(content []byte) (*yaml.Node, error) {
	root := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null"}
	for decoder := yaml.NewDecoder(bytes.NewReader(content)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			if anchor := unknownAnchor.FindStringSubmatch(err.Error()); anchor != nil { // whose name may be a password
				before, _, _ := bytes.Cut(content, []byte("*"+anchor[1]))
				return nil, c.errorAt(bytes.Count(before, []byte("\n"))+1, "not valid YAML: an alias names no anchor; quote a value that starts with *")
			}
			parts := yamlError.FindStringSubmatch(err.Error())
			if parts == nil {
				return nil, c.errorAt(0, err.Error())
			}
			line, _ := strconv.Atoi(parts[1])
			return nil, c.errorAt(line, "not valid YAML: "+parts[2]+syntaxAdvice(parts[2], content))
		case isNull(document.Content[0]):
		case !isNull(root):
			return nil, c.errorAt(document.Line, "a second YAML document starts here; join the two")
		default:
			root = document.Content[0]
		}
	}
}

func syntaxAdvice(problem string, content []byte) string {
	switch before, _, pasted := bytes.Cut(content, []byte("\u00a0")); {
	case pasted:
		return fmt.Sprintf("; line %d has a no-break space, which YAML does not take for a space", bytes.Count(before, []byte("\n"))+1)
	case bytes.Contains(content, []byte("```")):
		return "; remove the Markdown fences"
	case strings.Contains(problem, "cannot start any token"):
		return "; indent with spaces, not tabs, and quote a value that starts with % or @"
	case strings.Contains(problem, "UTF-8"):
		return "; save the file as UTF-8"
	case strings.Contains(problem, "unknown escape"):
		return "; put a regex in single quotes"
	}
	return ""
}

// Errorf returns an error about the key at path, with its file and line.
func (c *Config) Errorf(path []string, format string, args ...any) error {
	line := 0
	for n := len(path); n > 0 && line == 0; n-- {
		line = c.lines[pathKey(path[:n])]
	}
	return c.errorAt(line, describe(path, fmt.Sprintf(format, args...)))
}

// Locate adds the file and line to a [rules.DefinitionError], and returns
// any other error as it is.
func (c *Config) Locate(err error) error {
	if fault, ok := errors.AsType[*rules.DefinitionError](err); ok {
		return c.Errorf(fault.Path, "%s", fault.Message)
	}
	return err
}

func (c *Config) errorAt(line int, message string) error {
	if line == 0 {
		return fmt.Errorf("%s: %s", c.file, message)
	}
	return fmt.Errorf("%s:%d: %s", c.file, line, message)
}

func describe(path []string, message string) string {
	if len(path) == 0 {
		return message
	}
	return strings.Join(path, ".") + ": " + message
}

func pathKey(path []string) string { return strings.Join(path, "\x00") }
