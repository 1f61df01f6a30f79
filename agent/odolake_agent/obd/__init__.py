"""The OBD-II client. It only reads, through an ELM327 or a CAN interface.

exchange, reassembly, legacy, elm_text, vetting   what requests and replies are; no I/O
ports, elm_console, elm_link, can_link            the two links
client, live                                      the services, on either link
schedule, drive, parking, poller, monitor         what the agent asks, and when it keeps silent
scan, report                                      `odolake-agent scan`
"""
