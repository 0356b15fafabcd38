"""The APIs that clients speak. Each is a parser and an encoder."""
