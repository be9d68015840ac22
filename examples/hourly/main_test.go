package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// visits is as a spreadsheet saves it, and in no order.
const visits = "\ufeffat;page;visitor\r\n" +
	"2024-03-01 10:05:00;/pricing;v3\r\n" +
	"2024-03-01 09:59:59;/home;v2\r\n" +
	"2024-03-01 10:00:00;/home;\"v1; again\"\r\n" +
	"2024-03-01 09:10:00;/home;v1\r\n" +
	"2023-12-31 23:30:00;/home;v0\r\n"

func Example() {
	home, homeErr := os.Getwd()
	dir, err := os.MkdirTemp("", "hourly")
	check(errors.Join(homeErr, err))
	defer os.RemoveAll(dir)
	weir := func(args ...string) {
		cmd := exec.Command("go", append([]string{"run", "../../cmd/weir", "--dir", filepath.Join(dir, "data")}, args...)...)
		cmd.Dir, cmd.Stderr = home, os.Stderr
		output, err := cmd.Output()
		check(err)
		fmt.Print(string(output))
	}
	file := filepath.Join(dir, "visits.csv")
	check(errors.Join(os.WriteFile(file, []byte(visits), 0o600), os.Chdir(dir)))
	defer func() { check(os.Chdir(home)) }()

	weir("produce", "events", file, "--key-field", "page", "--time-field", "at")
	main()
	weir("table", "dump", "hourly-counts-changelog")
	// Output:
	// 2023-12-31 23:00 /home 1
	// 2024-03-01 09:00 /home 2
	// 2024-03-01 10:00 /home 1
	// 2024-03-01 10:00 /pricing 1
	// {"key":{"key":"/home","start":"2023-12-31T23:00:00Z","end":"2024-01-01T00:00:00Z"},"value":1}
	// {"key":{"key":"/home","start":"2024-03-01T09:00:00Z","end":"2024-03-01T10:00:00Z"},"value":2}
	// {"key":{"key":"/home","start":"2024-03-01T10:00:00Z","end":"2024-03-01T11:00:00Z"},"value":1}
	// {"key":{"key":"/pricing","start":"2024-03-01T10:00:00Z","end":"2024-03-01T11:00:00Z"},"value":1}
}
