package peers

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
)

// An installer makes a peer ready to run, and returns the command that starts it.
type installer func(context.Context) ([]string, error)

func (install installer) command(ctx context.Context, name string) ([]string, error) {
	command, err := install(ctx)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if err != nil {
		return nil, fmt.Errorf("%s is %w: %w", name, ErrUnavailable, err)
	}
	return command, nil
}

// source returns the path of a file beside this one, in the tree that this program was built from.
func source(path ...string) string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), filepath.Join(path...))
}

// cached returns a folder of the cache, first running the commands that fill it
// if no earlier run finished them. The folder is named after the contents of
// the inputs, so an edit is never run stale.
func cached(ctx context.Context, name string, inputs []string, commands func(dir string) [][]string) (string, error) {
	root, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	if len(inputs) > 0 {
		hash := sha256.New()
		for _, input := range inputs {
			text, err := os.ReadFile(input)
			if err != nil {
				return "", err
			}
			hash.Write(text)
		}
		name = fmt.Sprintf("%s-%.6x", name, hash.Sum(nil))
	}
	// Python and conda environments cannot be moved, so a file, not a rename, says that one is complete.
	dir := filepath.Join(root, "counterd", "peers", name)
	doneFile := filepath.Join(dir, ".installed")
	if _, err := os.Stat(doneFile); err == nil {
		return dir, nil
	}
	if err := os.RemoveAll(dir); err != nil {
		return "", err
	}
	for _, command := range commands(dir) {
		if output, err := exec.CommandContext(ctx, command[0], command[1:]...).CombinedOutput(); err != nil {
			return "", fmt.Errorf("%s: %w%s", filepath.Base(command[0]), err, lastLines(output))
		}
	}
	return dir, os.WriteFile(doneFile, nil, 0o644)
}

// conda installs a program from conda-forge.
func conda(pkg, version, program string) installer {
	return func(ctx context.Context) ([]string, error) {
		dir, err := cached(ctx, pkg+"-"+version, nil, func(dir string) [][]string {
			return [][]string{{"micromamba", "create", "-q", "-y", "-p", dir, "-c", "conda-forge", pkg + "=" + version}}
		})
		return []string{filepath.Join(dir, "bin", program)}, err
	}
}

// goProgram builds the Go program in a folder.
func goProgram(folder string) installer {
	return func(ctx context.Context) ([]string, error) {
		inputs, _ := filepath.Glob(source(folder, "*")) // the pattern is valid
		name := filepath.Base(folder)
		dir, err := cached(ctx, name, inputs, func(dir string) [][]string {
			return [][]string{{"go", "build", "-C", source(folder), "-buildvcs=false", "-o", filepath.Join(dir, name), "."}}
		})
		return []string{filepath.Join(dir, name)}, err
	}
}

// python installs the requirements of a folder's script.
func python(folder, script string) installer {
	return func(ctx context.Context) ([]string, error) {
		requirements := source(folder, "requirements.txt")
		dir, err := cached(ctx, folder, []string{requirements}, func(dir string) [][]string {
			return [][]string{
				{"python3", "-m", "venv", dir},
				{filepath.Join(dir, "bin", "pip"), "install", "-q", "-r", requirements},
			}
		})
		return []string{filepath.Join(dir, "bin", "python"), source(folder, script)}, err
	}
}

// with adds another program's path to a command.
func (install installer) with(other installer) installer {
	return func(ctx context.Context) ([]string, error) {
		command, err := install(ctx)
		if err != nil {
			return nil, err
		}
		path, err := other(ctx)
		return append(command, path...), err
	}
}

// The garbage collectors that suit a backlog, and calls that are waited for.
const (
	throughputGC = "-XX:+UseParallelGC"
	latencyGC    = "-XX:+UseG1GC"
)

// java fetches the jars of a folder's pom.xml and compiles its classes.
func java(folder, class string, options ...string) installer {
	return func(ctx context.Context) ([]string, error) {
		pom := source(folder, "pom.xml")
		jars, err := cached(ctx, folder+"-jars", []string{pom}, func(dir string) [][]string {
			return [][]string{{
				"mvn", "-B", "-q", "-f", pom, "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies",
				"-DincludeScope=runtime", "-DoutputDirectory=" + dir,
			}}
		})
		if err != nil {
			return nil, err
		}
		jars = filepath.Join(jars, "*")
		files, _ := filepath.Glob(source(folder, "*.java")) // the pattern is valid
		classes, err := cached(ctx, folder, append(files, pom), func(dir string) [][]string {
			return [][]string{append([]string{"javac", "-proc:none", "-cp", jars, "-d", dir}, files...)}
		})
		command := []string{
			"java", "-Xms2g", "-XX:MaxRAMPercentage=50", "-Djava.net.preferIPv4Stack=true",
			"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
			"-cp", strings.Join([]string{classes, source(folder), jars}, string(os.PathListSeparator)),
		}
		return append(append(command, options...), class), err
	}
}
