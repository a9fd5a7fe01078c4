// Package interop runs the binary against real catalogs and stores. Other engines write the tables, and judge them.
package interop
