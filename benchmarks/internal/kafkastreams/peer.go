// Package kafkastreams builds and drives the Maven project beside it, which runs
// the benchmark's topologies on Kafka Streams.
package kafkastreams

import (
	"bufio"
	"cmp"
	"context"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

//go:embed pom.xml src
var project embed.FS

// jvmOptions choose the collector with the most throughput. WEIR_PEER_JVM replaces them.
const jvmOptions = "-Xmx768m -XX:+UseParallelGC"

// Missing returns an error that names a program which the peer needs and this
// machine lacks.
func Missing() error {
	for _, program := range []string{"java", "javac", "mvn"} {
		if _, err := exec.LookPath(program); err != nil {
			return fmt.Errorf("%s is not installed", program)
		}
	}
	return nil
}

// A Peer is a JVM that runs one app at a time.
type Peer struct {
	cmd      *exec.Cmd
	requests io.WriteCloser
	answers  *bufio.Scanner
}

// Start builds the project in a new folder under dir, and starts it.
func Start(ctx context.Context, dir, brokers string) (*Peer, error) {
	dir, err := os.MkdirTemp(dir, "peer")
	if err != nil {
		return nil, err
	}
	if err := os.CopyFS(dir, project); err != nil {
		return nil, err
	}
	command := func(program string, args ...string) *exec.Cmd {
		cmd := exec.CommandContext(ctx, program, args...)
		cmd.Dir, cmd.Stderr = dir, os.Stderr
		return cmd
	}
	build := command("mvn", "-B", "-q", "compile", "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies")
	if out, err := build.Output(); err != nil {
		return nil, fmt.Errorf("building the Kafka Streams peer: %w\n%s", err, out)
	}
	path := filepath.Join("target", "classes") + string(os.PathListSeparator) + filepath.Join("target", "dependency", "*")
	options := strings.Fields(cmp.Or(os.Getenv("WEIR_PEER_JVM"), jvmOptions))
	p := &Peer{cmd: command("java", append(options, "-cp", path, "weir.Peer", brokers, "state")...)}
	requests, inErr := p.cmd.StdinPipe()
	answers, outErr := p.cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return nil, err
	}
	p.requests, p.answers = requests, bufio.NewScanner(answers)
	return p, p.cmd.Start()
}

// Close ends the JVM.
func (p *Peer) Close() error { return errors.Join(p.requests.Close(), p.cmd.Wait()) }

// An App is one run of a topology.
type App struct {
	Topology string
	Prefix   string // of its input topics
	Name     string
	Memory   int64 // weir's budget for the same work
}

// A Cost is what an app took, after its start and its first rebalance.
type Cost struct {
	Took, CPU time.Duration
	Peak      int64 // resident bytes, over the JVM's life
	Rows      int   // after a restore
}

// Warm runs an app for ten seconds at most.
func (p *Peer) Warm(app App) error {
	_, err := p.do("warm", app, nil)
	return err
}

// Run runs an app until all its input is committed.
func (p *Peer) Run(app App) (Cost, error) { return p.do("run", app, nil) }

// Restore restores an app's table from its changelog.
func (p *Peer) Restore(app App) (Cost, error) { return p.do("restore", app, nil) }

// Serve keeps an app running while meanwhile runs.
func (p *Peer) Serve(app App, meanwhile func() error) error {
	_, err := p.do("serve", app, func() error {
		err := meanwhile()
		_, stopErr := fmt.Fprintln(p.requests, "stop")
		return errors.Join(err, stopErr)
	})
	return err
}

func (p *Peer) do(verb string, app App, then func() error) (c Cost, err error) {
	if _, err := fmt.Fprintln(p.requests, verb, app.Topology, app.Prefix, app.Name, app.Memory); err != nil {
		return c, err
	}
	ended := fmt.Errorf("the Kafka Streams peer ended in %s %s", verb, app.Topology)
	if !p.answers.Scan() {
		return c, ended
	}
	if err = json.Unmarshal(p.answers.Bytes(), &c); err == nil && then != nil {
		err = then()
	}
	if err == nil && !p.answers.Scan() { // the app is closed
		return c, ended
	}
	return c, err
}
