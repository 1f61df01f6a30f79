"""The dashboard and the HTTP API: tokens, tables, and the data of each page."""
