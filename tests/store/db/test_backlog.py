"""Large writes hold up no other job."""

from types import SimpleNamespace

from taskhand._store.db.backlog import MAX_GROUP_BYTES, Backlog


def write(job_id, number, size=0):
    return SimpleNamespace(job_id=job_id, conversation_id=None, size=size, name=f"{job_id}{number}")


def drain(backlog):
    backlog.put(None)
    return [[each.name for each in group] for group in iter(backlog.next_group, [])]


def test_small_writes_pass_large_ones_but_never_those_of_their_own_job():
    backlog, large = Backlog(), 4 * MAX_GROUP_BYTES
    for each in [
        write("a", 1, large),
        write("a", 2, large),
        write("a", 3),
        write("b", 1, large),
        write("c", 1),
    ]:
        backlog.put(each)
    assert drain(backlog) == [["c1"], ["a1"], ["b1"], ["a2"], ["a3"]]


def test_a_group_is_bounded_by_bytes():
    backlog = Backlog()
    for number in range(16):
        backlog.put(write("a", number, MAX_GROUP_BYTES // 8))
    assert [len(group) for group in drain(backlog)] == [8, 8]
