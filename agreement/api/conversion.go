package api

// ConversionRequest is a request in any format, with the files that lie beside it on its user's machine.
type ConversionRequest struct {
	// Name is the name of the document's file, after which a job script's task is named.
	Name     string      `json:"name"`
	Document []byte      `json:"document"`
	Files    []LocalFile `json:"files,omitempty"`
	// Zone is the user's time zone, in which a job script's times are read. The default is UTC.
	Zone string `json:"zone,omitempty"`
}

// LocalFile describes a file beside a request.
type LocalFile struct {
	// Path starts from the request's folder.
	Path       string `json:"path"`
	SHA256     string `json:"sha256"`
	Bytes      int64  `json:"bytes"`
	Executable bool   `json:"executable,omitzero"`
	// Content is needed only for a file that becomes a part of the offer, such as a task's script.
	Content []byte `json:"content,omitempty"`
}

// Conversion is the offer that a ConversionRequest stands for.
type Conversion struct {
	// Offer is in XML, and can be quoted or booked as it is.
	Offer string `json:"offer"`
	// Uploads are the paths of the files that must be uploaded before the offer is booked.
	Uploads []string `json:"uploads"`
}
