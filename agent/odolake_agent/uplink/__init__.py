"""From the spool to the collector, over a broker that is trusted with nothing."""
