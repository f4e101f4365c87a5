package server

import (
	_ "embed"
	"net/http"
)

// openAPI is made from the table of routes and their Go types by "go test -run OpenAPI -update".
//
//go:embed openapi.json
var openAPI []byte

func getOpenAPI(c *call) error {
	c.send(http.StatusOK, jsonType, openAPI)
	return nil
}
