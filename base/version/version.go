// Package version names this build of counterd.
package version

import "runtime/debug"

// release is set by the linker: -X counterd/base/version.release=v1.2.3.
var release string

// String returns the release, or else the version that Go took from the checkout.
func String() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
