"""Checks a gateway from the vehicle's socket to the collector, and names a remedy for each fault.

A serial port serves one program, and a broker one connection for each device. So while the agent
runs, the doctor judges these by the agent's own reports and takes nothing away from it.
"""
