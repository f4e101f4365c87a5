// Package console holds the web console's files, which are served as they are
// written. The pages call the same routes as any other client.
package console

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"embed"
	"fmt"
	"net/http"
	"path"
	"time"

	"parley.example/parley/agreement"
)

//go:embed static
var files embed.FS

// policy allows nothing inline and nothing from elsewhere. With no trusted
// type, a browser also refuses each call that would parse a string as markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// The system's table of types may be wrong, and a browser refuses a module with the wrong one.
var types = map[string]string{".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}

// Serve answers with a file, or with the page itself if the name is empty.
func Serve(w http.ResponseWriter, r *http.Request, name string) error {
	name = cmp.Or(name, "index.html")
	data, err := files.ReadFile("static/" + name)
	if err != nil {
		return agreement.NotFound.Fault("the console has no file %.100q", name)
	}
	header := w.Header()
	header.Set("Content-Type", types[path.Ext(name)]+"; charset=utf-8")
	header.Set("Content-Security-Policy", policy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cache-Control", "no-cache")
	header.Set("ETag", fmt.Sprintf(`"%.12x"`, sha256.Sum256(data)))
	http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(data))
	return nil
}
