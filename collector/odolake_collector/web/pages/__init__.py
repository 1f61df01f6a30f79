"""The data of the dashboard's pages, a module for each."""
