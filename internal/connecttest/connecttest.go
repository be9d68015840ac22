// Package connecttest runs Debezium's PostgreSQL connector on Kafka Connect,
// through scripts/connect, for tests and benchmarks.
package connecttest

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// patience bounds a wait, which may include the download of the jars.
const patience = 10 * time.Minute

// A Worker is a running Kafka Connect with one connector.
type Worker struct {
	output string // the path of its log
	kill   context.CancelFunc
	exited chan struct{}
}

// Start runs a connector for a database, on a free loopback port, with its files
// in dir. Its slot and the prefix of its topics are named after the database.
func Start(ctx context.Context, dir string, brokers []string, dsn string, settings map[string]string) (*Worker, error) {
	db, err := pgconn.ParseConfig(dsn)
	if err != nil {
		return nil, err
	}
	config := map[string]string{
		"connector.class": "io.debezium.connector.postgresql.PostgresConnector", "plugin.name": "pgoutput",
		"database.hostname": db.Host, "database.port": strconv.Itoa(int(db.Port)),
		"database.user": db.User, "database.password": db.Password, "database.dbname": db.Database,
		"topic.prefix": db.Database, "slot.name": db.Database,
		"topic.creation.default.replication.factor": "1", "topic.creation.default.partitions": "1",
	}
	maps.Copy(config, settings)
	connector, _ := json.Marshal(map[string]any{"name": db.Database, "config": config}) // It is all strings.
	file := filepath.Join(dir, "connector.json")
	if err := os.WriteFile(file, connector, 0o600); err != nil {
		return nil, err
	}
	root, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}").Output()
	if err != nil {
		return nil, fmt.Errorf("finding scripts/connect: %w", err)
	}
	output, err := os.Create(filepath.Join(dir, "connect.log"))
	if err != nil {
		return nil, err
	}
	defer output.Close()
	ctx, kill := context.WithCancel(ctx)
	cmd := exec.CommandContext(ctx, filepath.Join(strings.TrimSpace(string(root)), "scripts", "connect"), "run", file)
	cmd.Env = append(os.Environ(), "WEIR_KAFKA_BROKERS="+strings.Join(brokers, ","), "WEIR_CONNECT_PORT=0", "WEIR_CONNECT_DATA="+dir)
	cmd.Stdout, cmd.Stderr = output, output
	if err := cmd.Start(); err != nil {
		kill()
		return nil, err
	}
	w := &Worker{output.Name(), kill, make(chan struct{})}
	go func() {
		defer close(w.exited)
		_ = cmd.Wait() // Await reports an early end.
	}()
	return w, nil
}

// Await polls until done reports true. It fails, with the end of the worker's
// log, if the worker stops first.
func (w *Worker) Await(done func() bool) error {
	for deadline := time.After(patience); !done(); {
		select {
		case <-time.After(20 * time.Millisecond):
			continue
		case <-w.exited:
		case <-deadline:
		}
		log, _ := os.ReadFile(w.output) // Without it, there is still the failure to report.
		return fmt.Errorf("the Connect worker has stopped or stalled:\n%s", log[max(0, len(log)-4<<10):])
	}
	return nil
}

// Stop ends the worker, and waits until it has gone.
func (w *Worker) Stop() {
	w.kill()
	<-w.exited
}
