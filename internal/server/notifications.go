package server

import (
	"net/http"

	"parley.example/parley/agreement/api"
)

func (s *server) notificationRoutes() []route {
	return []route{
		{"POST", "/v1/notifications", clients, s.createNotification},
		{"GET", "/v1/notifications", clients, s.listNotifications},
		{"POST", "/v1/notifications/confirmations", clients, s.confirmNotification},
		{"DELETE", "/v1/notifications/{id}", clients, s.deleteNotification},
	}
}

func (s *server) createNotification(c *call) error {
	c.preferJSON()
	var request api.NotificationRequest
	if err := readJSON(c, &request); err != nil {
		return err
	}
	return answer[api.Notification](c, http.StatusCreated)(s.Notifications.Create(c.context(), c.client, request))
}

func (s *server) listNotifications(c *call) error {
	return answerList(c, s.Notifications.List(c.client))
}

func (s *server) confirmNotification(c *call) error {
	c.preferJSON()
	var confirmation api.Confirmation
	if err := readJSON(c, &confirmation); err != nil {
		return err
	}
	return answer[api.Notification](c, http.StatusOK)(s.Notifications.Confirm(c.client, confirmation.Code))
}

func (s *server) deleteNotification(c *call) error {
	c.preferJSON()
	return answer[api.Notification](c, http.StatusOK)(s.Notifications.Delete(c.client, c.pathValue("id")))
}
