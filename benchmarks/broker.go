package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/weir/weir/benchmarks/internal/kafkastreams"
)

const brokersVariable = "WEIR_KAFKA_BROKERS"

var errNoKafka = fmt.Errorf("%w: Kafka and all that runs on it, for lack of a broker", errLeftOut)

// brokerTuning undoes what scripts/kafka does to stay small: the JVM compiles
// in full, and the cleaner has its default memory.
var brokerTuning = []string{
	"WEIR_KAFKA_PORT=29092",
	"WEIR_KAFKA_JVM=-Xms1g -Xmx1g -XX:+UseParallelGC",
	fmt.Sprint("WEIR_KAFKA_SETTINGS=log.cleaner.dedupe.buffer.size=", compactMemory),
}

// withBroker starts a broker for a workload, unless one is given or peers are left out.
func withBroker(run measurer) measurer {
	return func(ctx context.Context, e env) ([]result, error) {
		if !e.Peers || os.Getenv(brokersVariable) != "" {
			return run(ctx, e)
		}
		if missing := kafkastreams.Missing(); missing != nil {
			results, err := run(ctx, e)
			if errors.Is(err, errLeftOut) {
				err = fmt.Errorf("%w: %w", err, missing)
			}
			return results, err
		}
		address, err := kafkaScript("start")
		if err != nil {
			return nil, err
		}
		if err := os.Setenv(brokersVariable, address); err != nil {
			return nil, err
		}
		results, err := run(ctx, e)
		_, stopErr := kafkaScript("stop")
		return results, errors.Join(err, stopErr, os.Unsetenv(brokersVariable))
	}
}

func kafkaScript(verb string) (string, error) {
	root, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}").Output()
	if err != nil {
		return "", fmt.Errorf("finding scripts/kafka: %w", err)
	}
	cmd := exec.Command(filepath.Join(strings.TrimSpace(string(root)), "scripts", "kafka"), verb)
	cmd.Env, cmd.Stderr = append(os.Environ(), brokerTuning...), os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("scripts/kafka %s: %w", verb, err)
	}
	return strings.TrimSpace(string(out)), nil
}
