package main

import (
	"fmt"
	"runtime"

	"counterd/base/version"
)

func init() { register[versionCmd](groupOperate, "version", "Print the version.") }

type versionCmd struct{}

func (versionCmd) Run(std *stdio) error {
	_, err := fmt.Fprintf(std.out, "counterd %s %s %s/%s\n", version.String(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
	return err
}
