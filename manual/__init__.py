"""The manual's generated pages. `make docs` writes them, and a test holds them to the code."""

from manual import commands, configuration

PAGES = {"commands.md": commands.page, "configuration.md": configuration.page}
