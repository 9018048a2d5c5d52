// Package process starts CLIs under a guard that ends them, and all their descendants, whatever becomes of the worker.
package process
