import random
from dataclasses import replace

import cantools
import pytest

from odolake_dbc.dbc_file import DbcFile
from odolake_dbc.layout import Signal
from odolake_dbc.load import dbc_text, load_dbc, parse_dbc
from odolake_dbc.repair import mend
from odolake_wire.errors import OdolakeError
from odolake_wire.frames import EXTENDED

HEAD = 'VERSION ""\nNS_ :\n\tCM_\n\tBA_DEF_\nBS_:\nBU_: A B\n'
CLEAN = f"""{HEAD}
BO_ 256 Engine: 8 A
 SG_ Page M : 0|8@1+ (1,0) [0|0] "" B
 SG_ Heat m1 : 15|12@0- (0.5,-40) [-40|200.5] "°C" B,A
 SG_ Ratio : 32|32@1- (1,0) [0|0] "" B

CM_ SG_ 256 Heat "Of the \\"coolant\\";
BO_ 1 is not a message here";
VAL_ 256 Page 1 "One; two" -2 "Other" ;
SIG_VALTYPE_ 256 Ratio : 1;
"""


def loaded(text):
    """Also checks that cantools takes the mended text, and reads the same from it."""
    database = parse_dbc(text.encode())
    assert by_cantools(mend(text)) == by_id(database)
    return database


def by_id(database):
    return {m.can_id: (m.name, m.length, m.j1939, m.signals) for m in database.messages}


def by_cantools(text):
    def signal(each):
        return Signal(
            *(each.name, each.start, each.length, each.byte_order == "big_endian", each.is_signed),
            *(each.is_float, each.scale, each.offset, each.unit or "", each.minimum, each.maximum),
            comment=each.comment or "",
            choices={raw: str(name) for raw, name in (each.choices or {}).items()},
            multiplexer=each.multiplexer_signal,
            multiplexer_values=tuple(sorted(each.multiplexer_ids or ())),
        )

    database = cantools.database.load_string(text, "dbc", strict=False, sort_signals=None)
    return {
        m.frame_id | EXTENDED * m.is_extended_frame: (
            *(m.name, m.length, m.protocol == "j1939"),
            tuple(map(signal, m.signals)),
        )
        for m in database.messages
    }


def sg(name, place="0|8", factor="1"):
    return f' SG_ {name} : {place}@1+ ({factor},0) [0|0] "" B\n'


def names(database):
    return [f"{m.name}.{signal.name}" for m in database.messages for signal in m.signals]


def test_a_clean_file_equals_cantools_and_needs_no_repair():
    database = loaded(CLEAN)
    assert by_id(database) == by_cantools(CLEAN)
    assert database.repairs == ()


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("cp1252"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace("\n SG_", "\n// note\n\n\tSG_").encode(),
        CLEAN.replace("B,A", "B,\n  A").replace(" (0.5", "\n (0.5").encode(),
        CLEAN.rstrip().encode() + bytes(100),
    ],
    ids=["cp1252", "bom", "utf-16", "crlf", "cr", "comments", "wrapped", "zeros"],
)
def test_saved_another_way(content):
    assert parse_dbc(content) == parse_dbc(CLEAN.encode())


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("unit", ["°", "m/s²", "µs", "‰", "€", "größer"])
def test_one_character_tells_the_encoding(unit, encoding):
    text = CLEAN.replace("°C", unit)
    assert dbc_text(text.encode(encoding)) == text


def test_a_public_file_with_a_few_accents_added_stays_utf_8(recordings):
    text = (recordings / "dbc/css/canmod-gps.dbc").read_text("utf-8")
    text = text.replace("X angular rate", "Vië Mâlî-Guçtüdô") + 'CM_ "Breite in °, größer";\n'
    assert dbc_text(text.encode()) == text


def test_comments_in_any_other_encoding_cost_no_signal():
    content = CLEAN.replace("°C", "C").replace("coolant", "冷却液の温度").encode("shift_jis")
    assert names(parse_dbc(content)) == names(parse_dbc(CLEAN.encode()))


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('"Other" ;', '"Other"', "lacks its semicolon"),
        ("Ratio : 1;", "Ratio : 1", "lacks its semicolon"),
        ("BS_:\nBU_: A B\n", "", "BS_ and BU_"),
        ("Ratio : 1;", "Ratio : 1; a float", "not DBC: line"),
        ("VERSION", "My car, 2024 (draft)\nVERSION", "not DBC: line 1"),
        ("SIG_V", 'CM_ 256 "text";\nSIG_V', "without BO_"),
        ("SIG_V", 'CM_ SG_ 256 "text";\nSIG_V', "names no signal"),
        ("SIG_V", 'VAL_ 256 Gone 0 "x";\nSIG_V', "not there: Gone"),
        ("SIG_V", 'CM_ BO_ 256 "a 17" wheel";\nSIG_V', "or a quote"),
        (
            "SIG_VALTYPE_ 256 Ratio : 1;",
            'CM_ "open;\nSIG_VALTYPE_ 256 Ratio 1;\nCM_ "b";',
            "or a quote",
        ),
        (
            "CM_ SG_",
            f"BO_ 3221225472 VECTOR__INDEPENDENT_SIG_MSG: 0 A\n{sg('X')}CM_ SG_",
            "no message: X",
        ),
        ("CM_ SG_", f"BO_ 1075054137 Wide: 8 A\n{sg('X')}CM_ SG_", "29 bits: Wide"),
        ("CM_ SG_", f"BO_ 25x Bad 8 A\n{sg('X')}CM_ SG_", "no readable BO_ line: X"),
        ("CM_ SG_", f"// BO_ 7 Off: 8 A\n{sg('X')}CM_ SG_", "no readable BO_ line: X"),
        ("CM_ SG_", f"BO_ 7 P: 8 A\n{sg('X')}BO_ 7 Q: 8 A\n{sg('Y')}CM_ SG_", "one id: P and Q"),
        ("BO_ 256", "BO_ 256 Engine: 8 A\nBO_ 256", "repeated message"),
    ],
)
def test_a_slip_is_named_and_changes_nothing_else(old, new, said):
    database = loaded(CLEAN.replace(old, new))
    assert database.messages == parse_dbc(CLEAN.encode()).messages
    assert said in "\n".join(database.repairs)


def test_an_id_without_its_flag_keeps_what_is_said_about_it():
    database = loaded(CLEAN.replace("256", "419361024"))
    engine = parse_dbc(CLEAN.encode()).messages[0]
    assert database.messages == (replace(engine, can_id=EXTENDED | 419361024),)
    assert database.repairs == ("Added the extended flag to a 29-bit id: Engine",)


def test_names_stay_as_written():
    assert names(loaded(f"{HEAD}BO_ 1 2017_5: 8 A\n{sg('5_SEC')}{sg('Öl')}")) == [
        "2017_5.5_SEC",
        "2017_5.Öl",
    ]


def test_a_multiplexer_with_a_long_name():
    text = f'{CLEAN}BA_ "SystemSignalLongSymbol" SG_ 256 Page "PageNumber";'
    assert [s.multiplexer for s in loaded(text).messages[0].signals] == [None, "PageNumber", None]


@pytest.mark.parametrize(
    ("lines", "why"),
    [
        (sg("X", "0|65"), "wider than 64"),
        (sg("X", "0|0"), "no bits"),
        (sg("X", "40000|8"), "outside any possible frame"),
        (sg("X", factor="0,5"), "cannot be read"),
        (sg("X", factor="1e999"), "out of range"),
        (" SG_ X : 0|8@1+ (0.0", "cannot be read"),
        (sg("X m1"), "multiplexer is missing"),
        (sg("X m"), "mark"),
        (sg("S M", "0|65") + sg("X m1"), "multiplexer is missing"),
        (sg("X m1M") + sg("Y m1M"), "multiplexer is missing"),
        (sg("X") + sg("X", "8|8"), "two different signals"),
        (sg("X") + "SIG_VALTYPE_ 1 X : 1;", "neither 32 nor 64"),
        (sg("X", "0|32") + "SIG_VALTYPE_ 1 X : f;", "SIG_VALTYPE_"),
        (sg("X m1") + "SG_MUL_VAL_ 1 X Good 0-4294967295;", "multiplexer values"),
        (sg("X m1") + "SG_MUL_VAL_ 1 X Good 1-;", "SG_MUL_VAL_"),
    ],
)
def test_a_signal_that_cannot_be_understood_is_named_and_left_out(lines, why):
    database = parse_dbc(f"{HEAD}BO_ 1 A: 8 A\n{sg('Good')}{lines}".encode())
    assert names(database) == ["A.Good"]
    assert any(why in repair and "A.X" in repair for repair in database.repairs)


def test_of_two_multiplexers_none_is_guessed():
    text = f"{HEAD}BO_ 1 A: 8 A\n{sg('P M')}{sg('Q M', '8|8')}{sg('X m1', '16|8')}"
    assert names(loaded(text)) == ["A.P", "A.Q"]
    chosen = loaded(text + "SG_MUL_VAL_ 1 X Q 1-2, 5-5;").messages[0].signals[-1]
    assert (chosen.multiplexer, chosen.multiplexer_values) == ("Q", (1, 2, 5))


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ("", [False, False, False]),
        ('BA_ "ProtocolType" "J1939";', [False, True, True]),
        ('BA_DEF_DEF_ "ProtocolType" "J1939";\nBA_ "ProtocolType" "GMLAN";', [False] * 3),
        ('BA_DEF_DEF_ "VFrameFormat" "J1939PG";', [False, True, True]),
        ('BA_ "VFrameFormat" BO_ 2566844672 3;', [False, True, False]),
        (
            'BA_ "ProtocolType" "J1939";\nBA_ "VFrameFormat" BO_ 2566844672 1;\n'
            'BA_ "VFrameFormat" BO_ 2566844926 1;',
            [False, False, True],
        ),
    ],
)
def test_j1939(attributes, expected):
    text = f"{HEAD}BO_ 1 A: 8 A\nBO_ 2566844672 B: 8 A\nBO_ 2566844926 AnySender: 8 A\n{attributes}"
    assert [message.j1939 for message in loaded(text).messages] == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not a DBC"),
        (b"(1.0) can0 123#00\n", "not a DBC"),
        (b'<?xml version="1.0"?><AUTOSAR>', "ARXML"),
        (HEAD.encode(), "no messages"),
    ],
)
def test_refusals(content, message):
    with pytest.raises(OdolakeError, match=f"car.dbc .*{message}"):
        parse_dbc(content, "car.dbc")


def test_damage_is_never_a_traceback():
    dice, taken = random.Random(1), 0
    for _ in range(600):
        broken = list(CLEAN + "SG_MUL_VAL_ 256 Heat Page 1-1;\n")
        for _ in range(3):
            broken[dice.randrange(len(broken))] = dice.choice(["", *'\n";: 9x-\\²'])
        taken += bool(parse_dbc("".join(broken).encode(), allow_empty=True).messages)
    assert taken > 400


# Where cantools reads a public file otherwise: it loses a multiplexer that has a long name, decodes
# every branch of a message whose multiplexer is missing, and ignores ProtocolType.
OTHERWISE = {"Model3CAN.dbc", "vw_pq.dbc", "tp_j1939.dbc"}


# Two files are larger, and only loaded: cantools takes seconds over each.
COMPARED_BYTES = 400_000


def test_every_public_file_loads_and_equals_cantools(recordings):
    paths = sorted((recordings / "dbc").rglob("*.[dD][bB][cC]"))
    assert len(paths) > 100
    for path in paths:
        database = load_dbc(path, allow_empty=True)
        if path.stat().st_size > COMPARED_BYTES:
            assert database.messages, path
            continue
        text = dbc_text(path.read_bytes()).replace("\r\n", "\n")
        try:
            expected = by_cantools(mend(text) if path.name in OTHERWISE else text)
        except cantools.database.UnsupportedDatabaseFormatError:
            assert database.repairs, path
            expected = by_cantools(mend(text))
        assert by_id(database) == expected, path


def test_a_folder_in_place_of_a_dbc_names_the_remedy(tmp_path):
    with pytest.raises(OdolakeError, match="is a folder; give each DBC"):
        DbcFile.read(str(tmp_path))
