package main

import (
	"fmt"
	"testing"
	"time"

	"github.com/weir/weir/stream/streamtest"
)

func TestAnHourIsReportedOnceItHasClosed(t *testing.T) {
	d := streamtest.New(t, newShop().Builder)
	cities, orders := d.Input("cities", text, text), d.Input("orders", text, cents)
	start := d.Now()

	cities.Pipe("ada", "Oslo")
	orders.PipeAt("ada", 450, start.Add(10*time.Minute))
	orders.PipeAt("ada", 100, start.Add(62*time.Minute))
	d.RestartCold()                                      // every table is restored from its changelog
	orders.PipeAt("ada", 50, start.Add(59*time.Minute))  // out of order, but within the grace
	orders.PipeAt("ada", 100, start.Add(65*time.Minute)) // closes the first hour

	if got := fmt.Sprint(d.Output("closed-hours", text, cents).Read()); got != "[Oslo=500]" {
		t.Errorf("got %s", got)
	}
}
