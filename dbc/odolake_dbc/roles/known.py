"""The roles of the signals that odolake itself names: OBD-II, J1939's FMS set and GNSS."""

from odolake_dbc.role import Role
from odolake_wire import names

KNOWN = (
    Role("speed", "CCVS1", "WheelBasedVehicleSpeed"),
    Role("speed", "TCO1", "TachographVehicleSpeed"),
    Role("speed", names.GNSS, names.SPEED),
    Role("speed", "OBD_0D", "VehicleSpeed"),  # last: it is in whole km/h, and tends to read high
    Role("latitude", names.GNSS, names.LATITUDE),
    Role("longitude", names.GNSS, names.LONGITUDE),
    Role("latitude", "VP1", "Latitude"),
    Role("longitude", "VP1", "Longitude"),
    Role("odometer", "OBD_A6", "Odometer"),
    Role("odometer", "VDHR", "TotalVehicleDistance"),
    Role("engine_speed", "OBD_0C", "EngineSpeed"),
    Role("engine_speed", "EEC1", "EngineSpeed"),
    Role("fuel_rate", "OBD_5E", "EngineFuelRate"),
    Role("fuel_rate", "LFE1", "FuelRate"),
    Role("mass_air_flow", "OBD_10", "MassAirFlow"),
    Role("state_of_charge", "OBD_5B", "HybridBatteryCharge"),
    Role("battery_voltage", "OBD_9A", "HybridBatteryVoltage"),
    Role("battery_current", "OBD_9A", "HybridBatteryCurrent"),
)
DERIVED_SPEED = Role("speed", names.DERIVED, names.SPEED)
