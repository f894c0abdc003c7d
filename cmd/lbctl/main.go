// Command lbctl keeps HAProxy in step with a changing set of endpoints.
package main

import "github.com/lbctl/lbctl/internal/cli"

func main() { cli.Main() }
