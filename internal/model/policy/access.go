package policy

// Access is how to reach a catalog. Auth holds references to secrets, never their values.
type Access struct {
	Catalog Catalog `json:"catalog"`
	Auth    Auth    `json:"auth,omitempty"`
}
