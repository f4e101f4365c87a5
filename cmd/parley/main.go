// Parley is a WS-Agreement meta-scheduler: its service and its command line.
package main

import (
	"os"

	"parley.example/parley/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }
