package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"parley.example/parley/agreement/api"
)

func (c *console) notifyCommand() *cobra.Command {
	confirm := routeCommand(c, "confirm CODE", "Confirm an email address, with the code that was sent to it",
		sending(at("POST", "/v1/notifications/confirmations", nil), func(args []string) (api.Confirmation, error) {
			return api.Confirmation{Code: args[0]}, nil
		}), c.drawNotification)
	return groupCommand("notify", "Be told when your work starts, ends, is at risk or fails",
		c.notifyByCommand(api.Email, "email ADDRESS", "Be told by email"),
		c.notifyByCommand(api.Chat, "chat URL", "Be told in a chat that has Slack-style hooks"),
		confirm,
		routeCommand(c, "list", "List where you are told", at("GET", "/v1/notifications", nil), c.drawNotifications),
		routeCommand(c, "remove ADDRESS", "Stop the messages to an email address, or to the address with this id", at("DELETE", "/v1/notifications/{}", nil),
			func(n api.Notification) { fmt.Fprintf(c.out, "Nothing more is sent to %s.\n", printable(n.Address)) }),
	)
}

func (c *console) notifyByCommand(medium api.Medium, use, short string) *cobra.Command {
	var on []string
	cmd := routeCommand(c, use, short, sending(at("POST", "/v1/notifications", nil), func(args []string) (api.NotificationRequest, error) {
		request := api.NotificationRequest{Medium: medium, Address: args[0]}
		for _, occasion := range on {
			request.On = append(request.On, api.Occasion(strings.TrimSpace(occasion)))
		}
		return request, nil
	}), c.drawNotification)
	cmd.Flags().StringSliceVar(&on, "on", nil, "only these `OCCASIONS`: start, end, risk, failure")
	return cmd
}

func (c *console) drawNotification(n api.Notification) {
	if !n.Confirmed {
		fmt.Fprintf(c.out, "A code was sent to %s. To start the messages, run: parley notify confirm CODE\n", printable(n.Address))
		return
	}
	fmt.Fprintf(c.out, "You are told at %s of: %s.\n", printable(n.Address), occasionsOf(n))
}

func (c *console) drawNotifications(page api.Page[api.Notification]) {
	t := newTable(c.out, "ID", "ADDRESS", "ON", "PROBLEM")
	for _, n := range page.Items {
		if !n.Confirmed {
			n.Problem = "it is not confirmed"
		}
		t.row(n.ID, n.Address, occasionsOf(n), n.Problem)
	}
	t.flush()
}

func occasionsOf(n api.Notification) string {
	names := make([]string, len(n.On))
	for i, occasion := range n.On {
		names[i] = string(occasion)
	}
	return printable(strings.Join(names, ", "))
}
