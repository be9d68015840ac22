package main

import (
	"context"
	"fmt"
	"os"
)

func Example() {
	dir, err := os.MkdirTemp("", "tutorial")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	for range 2 {
		if err := run(context.Background(), dir, ""); err != nil {
			fmt.Println(err)
		}
	}
	// Output:
	// Oslo 09:00 450
	// Oslo 10:00 300
	// Oslo 09:00 450
	// Oslo 10:00 600
}
