"""Our PID table against real cars' replies and against python-OBD."""

import random
import re

import obd
import pytest
import yaml
from obd.protocols import ISO_15765_4_11bit_500k

from odolake_dbc.decoder import Decoder
from odolake_dbc.obd.table import pids
from odolake_dbc.shipped import shipped_databases
from tests.dbc.decoding import by_signal, decode, frames_of, reply

PYTHON_OBD = {command.pid: command for command in obd.commands.modes[1] if command}
# python-OBD reads the wrong bit of PID 1E, the two bytes of PID 32 as two signed numbers, and
# PID 54 as unsigned less 32767.
PYTHON_OBD_IS_WRONG = {0x1E: ("01", 1), 0x32: ("FF 80", -32), 0x54: ("FC 25", -987)}

# OBDb's names for our signals, where a PID has more than one.
MONITORS = {
    "MIS": "Misfire", "FUEL": "FuelSystem", "CCM": "Components", "CAT": "Catalyst",
    "HCAT": "HeatedCatalyst", "EVAP": "Evaporative", "AIR": "SecondaryAir",
    "ACRF": "GasolineFilter", "O2S": "OxygenSensor", "HTR": "OxygenSensorHeater", "EGR": "EgrVvt",
}  # fmt: skip
OBDB = {
    "MIL": "MilOn", "DTC_CNT": "StoredCodeCount",
    "O2S12": "OxygenSensor2Voltage", "O2S22": "OxygenSensor6Voltage",
    "LAMBDA11_VOLT": "OxygenSensor1LambdaByVoltage", "O2S11_VOLT": "OxygenSensor1WideRangeVoltage",
    "LAMBDA11_CURRENT": "OxygenSensor1LambdaByCurrent", "O2S11_CURRENT": "OxygenSensor1Current",
    "MAFA": "MassAirFlowA", "MAFB": "MassAirFlowB",
    "ECT_1": "CoolantTemperature1", "ECT_2": "CoolantTemperature2",
    "HEV_BATT_V": "HybridBatteryVoltage", "HEV_BATT_A": "HybridBatteryCurrent",
    "HEV_MODE": "HybridChargeDepleting", "EHEV_MODE": "HybridChargeMode",
    "FUEL_RATE_ALT": "EngineFuelMassRate", "VFUEL_RATE": "VehicleFuelMassRate",
}  # fmt: skip
for theirs, ours in MONITORS.items():
    OBDB[f"{theirs}_SUP"] = f"{ours}MonitorSupported"
    OBDB[f"{theirs}_RDY"] = f"{ours}MonitorIncomplete"
    OBDB[f"{theirs}_ENA"] = f"Cycle{ours}MonitorEnabled"
    OBDB[f"{theirs}_CMPL"] = OBDB[f"{theirs}CMPL"] = f"Cycle{ours}MonitorIncomplete"
PATTERNS = {
    r"O2S(\d)(\d)_EXISTS": r"OxygenBank\1Sensor\2Present",
    r"IAT_(\d)(\d)": r"IntakeAirTemperatureBank\1Sensor\2",
    r"EGR_(.)_CMD": r"CommandedEgr\1",
    r"EGR_(.)_ACT": r"ActualEgr\1",
    r"EGR_(.)_ERR": r"EgrError\1",
    r"EGRT(.)": r"EgrTemperature\1",
    r"EGRT(.)_WR": r"EgrWideRangeTemperature\1",
    r"C?TAC_(.)(_CMD)?": r"CommandedThrottle\1",
    r"R?TP_(.)(_REL)?": r"RelativeThrottle\1",
    r"BP_(.)_CMD": r"CommandedBoostPressure\1",
    r"BP_(.)_ACT": r"BoostPressure\1",
    r"BP_(.)": r"BoostPressureControl\1",
    r"FUELSYS(.)_B(\d)": r"FuelSystem\1UseBank\2",
}


def our_name(pid, theirs):
    if (pids()[pid].length == 1 and pid != 0x13) or len(pids()[pid].message.signals) == 1:
        return pids()[pid].message.signals[0].name
    if theirs in OBDB:
        return OBDB[theirs]
    if theirs.endswith("_SUP"):
        return our_name(pid, theirs.removesuffix("_SUP")) + "Supported"
    (name,) = (
        m.expand(ours) for form, ours in PATTERNS.items() if (m := re.fullmatch(form, theirs))
    )
    return name


def recorded_values(cases):
    """For each case, the values of each signal that its replies give."""
    lines, origin = [], []
    for number, case in enumerate(cases):
        for line in str(case["response"]).split():
            cut = 8 if line.startswith("18DA") else 3
            lines.append(f"{line[:cut]}#{line[cut:]}")
            origin.append(number)
    frames = frames_of(*lines)
    found = [{} for _ in cases]
    for series in Decoder([]).decode(frames, frames.time_us.astype("i4") * 0 + origin).series:
        for number, value in zip(series.origin.tolist(), series.value.tolist(), strict=True):
            found[number].setdefault(series.signal, []).append(value)
    return found


def test_replies_of_real_cars_give_their_expected_values(recordings):
    agreed = unsupported = 0
    for path in sorted((recordings / "elm").glob("*/*/*.yaml")):
        listed = yaml.load(path.read_text(), yaml.CSafeLoader)
        pid, cases = int(listed["command_id"][-2:], 16), listed["test_cases"]
        for case, found in zip(cases, recorded_values(cases), strict=True):
            for theirs, expected in case["expected_values"].items():
                # OBDb gives the trims of PIDs 15 and 19 the wrong offset.
                if isinstance(expected, str) or (pid in (0x15, 0x19) and "TFT" in theirs):
                    continue
                name = our_name(pid, theirs)
                # OBDb lists values for what an ECU does not support. Of those we give none.
                flags = found.get(name.removesuffix("Incomplete") + "Supported", [])
                assert not flags or len(found.get(name, [])) == sum(flags), (path, case)
                if 0 in flags and pytest.approx(expected, abs=1e-5) not in found.get(name, []):
                    unsupported += 1
                    continue
                ours = found[name]
                if "LAMBDA" in theirs or theirs == "EQ_RAT":  # which OBDb clamps
                    ours = [min(value, 1.99) for value in ours]
                elif pid == 0x54:  # which it gives in kPa
                    ours = [value / 1000 for value in ours]
                # It takes 7.996 V for the full scale of a wide-range oxygen sensor; that is 8 V.
                close = pytest.approx(expected, 6e-4 if theirs == "O2S11_VOLT" else 3e-5, 1e-5)
                assert close in ours, (path, theirs, case)
                agreed += 1
    assert agreed > 2000
    assert unsupported > 100


def python_obd_value(pid, data):
    lines = [line.replace("#", "") for line in reply(bytes([0x41, pid]) + data)]
    return PYTHON_OBD[pid](ISO_15765_4_11bit_500k(["7E8064100FFFFFFFF"])(lines)).value


@pytest.mark.parametrize("pid", sorted(PYTHON_OBD), ids="{:02X}".format)
def test_every_pid_that_python_obd_knows_agrees_with_it(pid):
    rng, size = random.Random(pid), pids()[pid].length
    for data in [bytes(size), b"\xff" * size] + [rng.randbytes(size) for _ in range(6)]:
        if pid in (0x03, 0x12):  # one bit of each byte is set
            data = bytes(1 << byte % 4 for byte in data)
        elif pid in (0x1C, 0x51):
            data = bytes([data[0] % 13 + 1])
        ours = {
            name: x for name, (x,) in by_signal(decode(*reply(bytes([0x41, pid]) + data))).items()
        }
        theirs, numbers = python_obd_value(pid, data), list(ours.values())
        if pid in PYTHON_OBD_IS_WRONG:
            text, right = PYTHON_OBD_IS_WRONG[pid]
            assert list(by_signal(decode(*reply(f"41 {pid:02X} {text}"))).values()) == [[right]]
            wrong = python_obd_value(pid, bytes.fromhex(text))
            assert getattr(wrong, "magnitude", wrong) != right
        elif hasattr(theirs, "magnitude"):
            # Of an oxygen sensor's two values it gives one. It rounds some scales to three digits.
            index = 1 if 0x24 <= pid <= 0x2B or 0x34 <= pid <= 0x3B else 0
            assert numbers[index] == pytest.approx(theirs.magnitude, rel=1e-3, abs=1e-9)
        elif pid % 0x20 == 0:
            assert numbers == [int(str(theirs), 2)]
        elif pid in (0x01, 0x41):
            agree_on_readiness(pid, ours, theirs)
        elif pid in (0x13, 0x1D):  # it lists the byte's bits from the highest down
            assert numbers[::-1] == [present for bank in theirs for present in bank]
        elif pid == 0x02:
            assert numbers == [int.from_bytes(data)]
            assert theirs is None or int(theirs[0][1:], 16) == int(numbers[0]) & 0x3FFF
        elif pid == 0x03:
            assert [obd.codes.FUEL_STATUS[int(x).bit_length() - 1] for x in numbers] == list(theirs)
        elif pid == 0x12:
            assert obd.codes.AIR_STATUS[int(numbers[0]).bit_length() - 1] == theirs
        elif pid in (0x1C, 0x51):
            texts = obd.codes.OBD_COMPLIANCE if pid == 0x1C else obd.codes.FUEL_TYPES
            assert texts[int(numbers[0])] == theirs
        else:  # it knows the PID's name and no more
            assert (pid, theirs) in ((0x4F, None), (0x5F, None))


def agree_on_readiness(pid, ours, theirs):
    if pid == 0x01:
        assert (ours["MilOn"], ours["StoredCodeCount"]) == (theirs.MIL, theirs.DTC_count)
    form, flag = ("{}Monitor", "Supported") if pid == 0x01 else ("Cycle{}Monitor", "Enabled")
    tests = {"Misfire": theirs.MISFIRE_MONITORING, "FuelSystem": theirs.FUEL_SYSTEM_MONITORING}
    if theirs.ignition_type == "spark":
        tests |= {
            "Catalyst": theirs.CATALYST_MONITORING,
            "EgrVvt": theirs.EGR_VVT_SYSTEM_MONITORING,
        }
    else:
        tests |= {"ParticulateFilter": theirs.PM_FILTER_MONITORING}
    for name, test in tests.items():
        assert ours[form.format(name) + flag] == test.available
        assert not test.available or ours[form.format(name) + "Incomplete"] != test.complete


def test_the_shipped_dbcs_need_no_mending():
    assert [database.repairs for database in shipped_databases()] == [(), ()]


def test_signal_names_are_unique_since_a_freeze_frame_holds_them_all():
    names = [signal.name for pid in pids().values() for signal in pid.message.signals]
    assert len(names) == len(set(names))
    assert all(pid.message.name == f"OBD_{number:02X}" for number, pid in pids().items())
    assert set(pids()) >= {*range(0x95), *range(0x98, 0xAB)}
