"""Readers of logs whose values already have names: app exports, tracks and plain tables."""

from odolake_collector.importers.exports.canedge import canedge_message
from odolake_collector.importers.exports.detect import open_export
from odolake_collector.importers.exports.export import Export, ReadOptions

__all__ = ["Export", "ReadOptions", "canedge_message", "open_export"]
