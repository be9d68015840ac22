package differential

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
)

// A peer is the one JVM that runs Kafka Streams for all the tests.
type peer struct {
	cmd  *exec.Cmd
	in   io.WriteCloser
	out  *bufio.Scanner
	work string
	path string // for classes
}

var (
	running   *peer
	startOnce = sync.OnceValues(startPeer)
)

func TestMain(m *testing.M) {
	status := m.Run()
	if running != nil {
		if err := errors.Join(running.in.Close(), running.cmd.Wait(), os.RemoveAll(running.work)); err != nil {
			fmt.Fprintln(os.Stderr, "Kafka Streams:", err)
			status = 1
		}
	}
	os.Exit(status)
}

func needPeer(t *testing.T) *peer {
	if os.Getenv("WEIR_DIFFERENTIAL") != "1" && os.Getenv("WEIR_REQUIRE_SERVERS") != "1" {
		t.Skip("set WEIR_DIFFERENTIAL=1 to compare with Kafka Streams, which needs Java 17 and Maven")
	}
	p, err := startOnce()
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func command(name string, args ...string) error {
	if output, err := exec.Command(name, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", name, err, output)
	}
	return nil
}

// fetchJars returns the folder of the jars that pom.xml asks for, in the user's cache.
func fetchJars() (string, error) {
	pom, err := os.ReadFile("pom.xml")
	cache, cacheErr := os.UserCacheDir()
	if err := errors.Join(err, cacheErr); err != nil {
		return "", err
	}
	jars := filepath.Join(cache, "weir", fmt.Sprintf("differential-%.6x", sha256.Sum256(pom)))
	if _, err := os.Stat(jars); err == nil {
		return jars, nil
	}
	partial := fmt.Sprint(jars, ".", os.Getpid())
	defer os.RemoveAll(partial)
	err = command("mvn", "-B", "-q", "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies", "-DoutputDirectory="+partial)
	if err == nil {
		_ = os.Rename(partial, jars) // another run may have been first
		_, err = os.Stat(jars)
	}
	return jars, err
}

func startPeer() (p *peer, err error) {
	jars, err := fetchJars()
	if err != nil {
		return nil, err
	}
	p = &peer{}
	if p.work, err = os.MkdirTemp("", "weir-differential-"); err != nil {
		return nil, err
	}
	p.path = filepath.Join(jars, "*") + string(os.PathListSeparator) + p.work
	p.cmd = exec.Command("java", p.arguments("weir.Peer", filepath.Join(p.work, "state"))...)
	p.cmd.Stderr = os.Stderr
	in, inErr := p.cmd.StdinPipe()
	out, outErr := p.cmd.StdoutPipe()
	sources, globErr := filepath.Glob("src/main/java/weir/*.java")
	err = errors.Join(inErr, outErr, globErr, command("javac", append([]string{"-encoding", "UTF-8", "-cp", p.path, "-d", p.work}, sources...)...))
	if err == nil {
		err = p.cmd.Start()
	}
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(p.work))
	}
	p.in, p.out, running = in, bufio.NewScanner(out), p
	return p, nil
}

// arguments returns what java needs to run one of the project's classes.
func (p *peer) arguments(classAndItsOwn ...string) []string {
	return append([]string{"-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp", p.path}, classAndItsOwn...)
}

// run returns what Kafka Streams makes of a run, by topic.
func (p *peer) run(s scenario, r run) (map[string][]record, error) {
	request := bytes.NewBufferString(strings.Replace(s.peer, ".", "\t", 1))
	for _, parameter := range r.parameters {
		fmt.Fprintf(request, "\t%d", parameter)
	}
	fmt.Fprintf(request, "\n%s\n", strings.Join(s.outputs, "\t"))
	for _, in := range r.input {
		if fmt.Fprintf(request, "%s\t%s\t%d", in.topic, in.key, in.time); !in.deleted {
			request.WriteString("\t" + in.value)
		}
		request.WriteByte('\n')
	}
	request.WriteByte('\n')
	if _, err := request.WriteTo(p.in); err != nil {
		return nil, err
	}
	outputs := map[string][]record{}
	for p.out.Scan() {
		fields := strings.Split(p.out.Text(), "\t")
		if len(fields) < 3 {
			return outputs, nil
		}
		time, err := strconv.ParseInt(fields[2], 10, 64)
		if err != nil {
			return nil, err
		}
		outputs[fields[0]] = append(outputs[fields[0]], record{fields[0], fields[1], strings.Join(fields[3:], ""), time, len(fields) == 3})
	}
	return nil, errors.Join(errors.New("the JVM ended"), p.out.Err())
}
