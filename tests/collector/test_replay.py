from odolake_collector.ingest import replay as replaying
from odolake_wire.batch import Batch
from odolake_wire.frames import Frames
from tests.collector.harness import DAY, DBC, T0, candump, count_frames, counting


def double_the_scale(fleet, device="van-one"):
    fleet.dbc_path.write_text(DBC.replace("Number : 0|32@1+ (1,0)", "Number : 0|32@1+ (2,0)"))
    fleet.add(device)


def test_a_corrected_dbc_swaps_only_the_rows_whose_source_is_archived(any_fleet, tmp_path):
    fleet = any_fleet
    fleet.add("van-two")
    fleet.run("import", "acme", "van-one", candump(tmp_path / "a.log", count_frames([101])))
    fleet.collect(
        *(fleet.sealed(counting(n), n, d) for n in (0, 1) for d in ("van-one", "van-two"))
    )
    fleet.run("upkeep")
    double_the_scale(fleet)
    for _ in range(2):
        assert "2 batches: 10 values in place of 10" in fleet.run("replay", "acme", "van-one")
        assert fleet.values(vehicle=fleet.pseudonym()) == [*range(0, 20, 2), 101]
    assert fleet.values(vehicle=fleet.pseudonym("van-two")) == list(range(10))


def test_a_period_cuts_through_batches(fleet):
    fleet.collect(*(fleet.sealed(counting(n), n) for n in range(3)))
    double_the_scale(fleet)
    fleet.run("replay", "acme", "--from", "2023-11-14T22:13:23Z", "--to", "2023-11-14T22:13:27Z")
    assert fleet.values() == sorted([0, 1, 2, 6, 8, 10, 12, *range(7, 15)])


def test_rows_of_a_neighbour_that_left_the_archive_stay(fleet):
    overlapping = Batch(
        Frames.of(count_frames([0, 1, 6]))
    )  # its last frame is after the next's first
    fleet.collect(fleet.sealed(overlapping, 0))
    archive = fleet.home.archive(fleet.tenant)
    archive.delete(entry.key for entry in archive.entries())
    later = [Batch(Frames.of(count_frames(numbers))) for numbers in ([5, 7], [10, 11])]
    fleet.collect(*(fleet.sealed(batch, n) for n, batch in enumerate(later, 1)))
    double_the_scale(fleet)
    fleet.run("replay", "acme")
    assert fleet.values() == [0, 1, 5, 6, 7, 20, 22]


def test_a_batch_that_comes_in_meanwhile_is_not_lost(fleet, monkeypatch):
    fleet.collect(fleet.sealed(Batch(Frames.of(count_frames([1, 9]))), 0))
    double_the_scale(fleet)
    check, late = replaying.Staging.check, [fleet.sealed(Batch(Frames.of(count_frames([4]))), 1)]

    def interrupted(*arguments):
        if late:
            fleet.collect(late.pop())
        check(*arguments)

    monkeypatch.setattr(replaying.Staging, "check", interrupted)
    fleet.run("replay", "acme")
    assert fleet.values() == [2, 8, 18]


def test_an_added_dbc_decodes_what_was_unknown(fleet):
    fleet.run("device", "add", "acme", "bare")
    fleet.collect(fleet.sealed(counting(0, T0 + DAY), 0, "bare"))
    assert fleet.values() == []
    fleet.add("bare")
    fleet.run("replay", "acme", "bare")
    assert fleet.values() == [0, 1, 2, 3, 4]
