package changelog_test

import (
	"context"
	"fmt"
	"log/slog"
	"os"

	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/trace"

	"github.com/weir/weir/changelog"
)

func ExampleMeterProvider() {
	// In a program, these have exporters.
	meters, tracers := metric.NewMeterProvider(), trace.NewTracerProvider()

	log, err := changelog.Open("data",
		changelog.MeterProvider(meters),
		changelog.TracerProvider(tracers),
		changelog.Logger(slog.Default()))
	if err != nil {
		panic(err)
	}
	defer log.Close()
}

func ExampleLog_Backup() {
	ctx := context.Background()
	log := statuses(ctx)
	defer log.Close()
	folder, err := os.MkdirTemp("", "backup")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(folder)

	backup, err := log.Backup(ctx, folder)
	if err != nil {
		panic(err)
	}
	fmt.Println(backup.Records, "records")

	restored, err := changelog.Open(folder)
	if err != nil {
		panic(err)
	}
	defer restored.Close()
	fmt.Println(restored.Verify(ctx, "profiles"))
	// Output:
	// 3 records
	// [] <nil>
}
