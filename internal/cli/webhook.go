package cli

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"parley.example/parley/agreement/api"
)

func (c *console) webhookCommand() *cobra.Command {
	var request api.WebhookRequest
	add := routeCommand(c, "add URL", "Have events posted to an address, and print the secret that signs them",
		sending(at("POST", "/v1/webhooks", nil), func(args []string) (api.WebhookRequest, error) {
			request.URL = args[0]
			return request, nil
		}),
		func(w api.Webhook) {
			fmt.Fprintf(c.out, "Webhook %s. Its secret is shown only now:\n%s\n", w.ID, w.Secret)
		})
	add.Flags().StringVar(&request.Agreement, "agreement", "", "only the events of the agreement with this `ID`")
	filterFlags(add, &request.EventFilter)
	return groupCommand("webhook", "Have events posted to your own service", add,
		routeCommand(c, "list", "List your webhooks, and how far each has got", at("GET", "/v1/webhooks", nil),
			func(page api.Page[api.Webhook]) { c.drawWebhooks(page.Items) }),
		routeCommand(c, "remove WEBHOOK", "Stop a webhook", at("DELETE", "/v1/webhooks/{}", nil),
			func(w api.Webhook) { fmt.Fprintf(c.out, "Nothing more is posted to %s.\n", printable(w.URL)) }),
	)
}

func (c *console) drawWebhooks(all []api.Webhook) {
	t := newTable(c.out, "WEBHOOK", "URL", "TYPES", "POSITION", "PROBLEM")
	for _, w := range all {
		t.row(w.ID, w.URL, cmp.Or(strings.Join(w.Types, " "), "all"), strconv.FormatUint(w.Position, 10), w.Problem)
	}
	t.flush()
}
