package main

import "os"

func Example() {
	home, _ := os.Getwd()
	dir, err := os.MkdirTemp("", "hello")
	if err != nil || os.Chdir(dir) != nil {
		panic("no folder to run in")
	}
	defer os.RemoveAll(dir)
	defer func() { _ = os.Chdir(home) }()
	main()
	main()
	// Output:
	// order-1 450
	// order-1 900
}
