"""Names of the samples that odolake itself makes, which both ends rely on."""

# A fix from any receiver or track file. A void fix gives no samples.
GNSS_SOURCE = "gnss"
GNSS = "GNSS"
LATITUDE = "Latitude"
LONGITUDE = "Longitude"
SPEED = "Speed"
HEADING = "Heading"
ALTITUDE = "Altitude"
SATELLITES = "Satellites"
HDOP = "HDOP"
GNSS_UNITS = {
    LATITUDE: "deg",
    LONGITUDE: "deg",
    SPEED: "km/h",
    HEADING: "deg",
    ALTITUDE: "m",
    SATELLITES: "",
    HDOP: "",
}

# The agent's counters. Each value counts what happened since the one before, so they sum.
AGENT_SOURCE = "agent"
HEALTH = "ODOLAKE_HEALTH"
FRAMES_STORED = "frames_stored"  # each live batch counts its own, so this is stored if they are

# A row, named for the trigger, at each moment that one fired.
TRIGGER = "ODOLAKE_TRIGGER"

# A row at the start of each batch whose time is only an estimate.
CLOCK = "ODOLAKE_CLOCK"
CLOCK_ESTIMATED = "Estimated"

# Speed in km/h that the collector worked out from exact positions before it coarsened them.
DERIVED = "ODOLAKE_DERIVED"

# The bus that an ELM327's replies are filed under.
OBD_BUS = "obd"

# Trouble codes. Each successful read gives one DTC_COUNT row and, at the same time, a row whose
# signal is the code (P0171, SPN100_FMI1). A code absent from a read is gone; a failed read gives
# no row at all.
DTC_STORED = "OBD_DTC_STORED"
DTC_PENDING = "OBD_DTC_PENDING"
DTC_PERMANENT = "OBD_DTC_PERMANENT"
DTC_J1939 = "J1939_DM1"
DTC_COUNT = "Count"

# Freeze frames: the signals of service 01, and a row named for the code that the frame belongs to.
FREEZE_FRAME = "OBD_FREEZE_FRAME"
