from pathlib import Path

from manual import PAGES

for name, page in PAGES.items():
    (Path(__file__).parent.parent / "docs" / name).write_text(page())
