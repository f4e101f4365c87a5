package server

// Route is a row of the table of who may do what.
type Route struct{ Method, Path, Access string }

// Table returns every route. An access that is not named here is "".
func Table() (all []Route) {
	names := map[access]string{anyone: "anyone", callers: "callers", clients: "clients", holders: "holders", admins: "admins", agents: "agents", monitors: "monitors"}
	for _, r := range new(server).table() {
		all = append(all, Route{r.method, r.path, names[r.access]})
	}
	return all
}

// The bodies that only this package names.
type (
	TemplateEntry = templateEntry
	IssuedToken   = issuedToken
	Session       = session
	SessionView   = sessionView
)
