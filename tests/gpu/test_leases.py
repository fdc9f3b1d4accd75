"""Stages of several runs share a machine of two GPUs, which a fake rocminfo lists."""

import time
from types import SimpleNamespace

import pytest

from ci_lib.logs.listener import Listener
from tests.support.gpus import fake_tool, path_with, rocminfo_text
from tests.support.project import Project, statuses, wait_until

# This script marks its cards as in use, which fails if one is, and holds them until `Machine.finish`.
HOLD = """
for card in ${ROCR_VISIBLE_DEVICES//,/ }; do mkdir "$BOARD/card$card"; done
echo "$ROCR_VISIBLE_DEVICES" > "$BOARD/$NAME.$CI_STAGE.sees"
until [ -e "$BOARD/go" ]; do sleep 0.05; done
sleep 0.1
for card in ${ROCR_VISIBLE_DEVICES//,/ }; do rmdir "$BOARD/card$card"; done
"""
WAITING = "waiting for a GPU"


class Machine:
    """Starts runs that share this test's locks. Their stages leave marks in the folder `board`."""

    def __init__(self, root):
        self.root = root
        self.processes = []
        self.board = root / "board"
        self.board.mkdir()

    def start(self, name, stages, **variables):
        project = Project(self.root / name).configure(stages)
        with (self.root / f"{name}.out").open("w") as output:
            process = project.start("run", stdout=output, BOARD=self.board, NAME=name, **variables)
        self.processes.append(process)
        return process

    def output(self, *names):
        return "".join((self.root / f"{name}.out").read_text() for name in names)

    def seen(self):
        """Return the cards that each stage has seen so far, under the name "run.stage"."""
        cards_by_stage = {}
        for path in self.board.glob("*.sees"):
            cards = path.read_text().strip()
            # The file is empty while its stage is still writing it.
            if cards:
                cards_by_stage[path.stem] = cards
        return cards_by_stage

    def finish(self):
        """Let every stage end, and return the exit statuses of the runs."""
        (self.board / "go").touch()
        return [process.wait() for process in self.processes]


@pytest.fixture
def machine(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", path_with(fake_tool(tmp_path / "tools", "rocminfo", rocminfo_text("gfx90a", "gfx90a"))))
    machine = Machine(tmp_path)
    yield machine
    for process in machine.processes:
        process.terminate()
        process.wait()


def holding(count=1, **keys):
    return {"gpu": {"vendor": "amd", "count": count}, "run": HOLD, **keys}


def test_six_stages_of_two_runs_never_overlap_on_a_card(machine):
    for name in "ab":
        machine.start(name, {"t": holding(matrix={"N": [1, 2, 3]})})
    wait_until(lambda: machine.output("a", "b").count(WAITING) >= 4 and len(machine.seen()) >= 2)
    assert sorted(machine.seen().values()) == ["0", "1"]
    assert machine.finish() == [0, 0], machine.output("a", "b")
    assert len(machine.seen()) == 6 and set(machine.seen().values()) <= {"0", "1"}


def test_a_stage_that_needs_both_cards_waits_for_both(machine):
    machine.start("one", {"t": holding()})
    wait_until(machine.seen)
    machine.start("both", {"t": holding(count=2)})
    wait_until(lambda: WAITING in machine.output("both"))
    assert machine.seen() == {"one.t": "0"}
    assert machine.finish() == [0, 0], machine.output("both")
    assert machine.seen()["both.t"] == "0,1"


def test_the_wait_does_not_count_against_the_timeout(machine, project, monkeypatch):
    class HoursPass(Listener):
        skipped = 0

        def activity(self, stage, text):
            if WAITING in text:
                self.skipped = 7200
                machine.finish()

    listener = HoursPass()
    clock = SimpleNamespace(monotonic=lambda: time.monotonic() + listener.skipped, sleep=time.sleep)
    monkeypatch.setattr("ci_lib.system.cancellation.time", clock)
    machine.start("holder", {"t": holding(count=2)})
    wait_until(machine.seen)
    run = project.configure({"t": {"gpu": "amd", "timeout": "1h", "run": "true"}}).run(listener=listener)
    assert (run.status, listener.skipped) == ("passed", 7200)


def test_a_killed_holder_frees_its_cards(machine):
    holder = machine.start("holder", {"t": holding(count=2)})
    wait_until(machine.seen)
    waiter = machine.start("waiter", {"t": {"gpu": "amd", "run": "true"}})
    wait_until(lambda: WAITING in machine.output("waiter"))
    holder.kill()
    assert waiter.wait() == 0, machine.output("waiter")


def test_a_hidden_card_stays_out_though_it_is_free(machine):
    machine.start("a", {"t": holding(matrix={"N": [1, 2]})}, ROCR_VISIBLE_DEVICES="1")
    wait_until(lambda: WAITING in machine.output("a"))
    assert machine.finish() == [0]
    assert machine.seen() == {"a.t.1": "1", "a.t.2": "1"}


def test_a_hidden_nvidia_card_stays_out_though_nvidia_smi_lists_it(project, tmp_path, monkeypatch):
    listed = "0, GPU-aaaa, Card, 9.0, 550.1, 40\n1, GPU-bbbb, Card, 9.0, 550.1, 40\n"
    monkeypatch.setenv("PATH", path_with(fake_tool(tmp_path / "tools", "nvidia-smi", listed)))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "GPU-bb")
    script = '[ "$CUDA_VISIBLE_DEVICES" = 1 ]'
    stages = {f"x{count}": {"gpu": {"vendor": "nvidia", "count": count}, "run": script} for count in (1, 2)}
    assert statuses(project.configure(stages).run()) == {"x1": "passed", "x2": "fault"}


def test_a_card_that_broke_during_the_wait_is_not_used(machine):
    machine.start("holder", {"t": holding(count=2)})
    wait_until(machine.seen)
    machine.start("waiter", {"t": holding()})
    wait_until(lambda: WAITING in machine.output("waiter"))
    fake_tool(machine.root / "tools", "rocminfo", "HSA_STATUS_ERROR_OUT_OF_RESOURCES")
    assert machine.finish() == [0, 3]
    assert list(machine.seen()) == ["holder.t"]


def test_another_vendors_stages_take_turns_if_they_share_any_device(machine):
    def using(*devices):
        gpu = {"vendor": "other", "check": "true", "devices": list(devices)}
        return {"gpu": gpu, "run": HOLD, "env": {"ROCR_VISIBLE_DEVICES": "0"}}

    machine.start("a", {"one": using("/dev/null"), "two": using("/dev/zero", "/dev/null")})
    wait_until(lambda: WAITING in machine.output("a") or "File exists" in machine.output("a"))
    assert machine.finish() == [0], machine.output("a")
