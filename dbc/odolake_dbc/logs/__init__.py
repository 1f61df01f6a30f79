"""CAN log files to frames. The format is told from the content."""

from odolake_dbc.logs.files import content_id
from odolake_dbc.logs.formats import NotCanLogError
from odolake_dbc.logs.log import CanLog, open_log

__all__ = ["CanLog", "NotCanLogError", "content_id", "open_log"]
