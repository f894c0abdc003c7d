package render_test

import (
	"fmt"
	"log"
	"net/netip"

	"github.com/lbctl/lbctl/render"
)

func shopWith(balance string, weight int) render.Config {
	return render.Config{
		Global:    render.Global{Dir: "/var/lib/example"},
		Frontends: []render.Frontend{{Name: "web", Mode: render.HTTP, Bind: netip.MustParseAddrPort("127.0.0.1:8080"), Routes: map[string]string{render.Match{Host: "shop.test"}.Key(): "shop"}}},
		Backends: []render.Backend{{
			Name: "shop", Pool: render.Pool{Mode: render.HTTP, Balance: balance},
			Servers: []render.Server{{Name: "a", Address: netip.MustParseAddrPort("127.0.0.1:9001"), Weight: weight}},
		}},
	}
}

func ExampleRender() {
	files, err := render.Render(shopWith("roundrobin", 100))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s: %s", files.Support[0].Name, files.Support[0].Data)
	// Output: maps/web.map: shop.test/ shop
}

// A weight goes through the socket. A way of balancing needs a reload.
func ExampleDiff() {
	plan, err := render.Diff(shopWith("roundrobin", 100), shopWith("leastconn", 50))
	if err != nil {
		log.Fatal(err)
	}
	for _, command := range plan.Commands {
		fmt.Println(command.Line)
	}
	fmt.Println(plan.Reload)
	// Output:
	// set server shop/a weight 50
	// [backend shop changed: balance]
}
