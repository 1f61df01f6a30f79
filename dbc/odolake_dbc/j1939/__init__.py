"""SAE J1939: ids, transport, availability and faults."""
