"""The output of Composable Kernel's ckProfiler, and of its examples.

A log holds many calls of the program, one after another, with nothing between them. A call prints its tensors, a
*trial* for each kernel that it tries, and a *summary* of the best one:

    a_m_k: dim 2, lengths {3840, 4096}, strides {4096, 1}
    Perf:    1.19 ms, 107.9 TFlops, 79.0 GB/s, DeviceGemmXdl<256, 128, 128>
    DeviceGemmXdl<64, 32, 32> does not support this problem
    Best Perf: 1.19 ms, 107.9 TFlops, 79.0 GB/s, DeviceGemmXdl<256, 128, 128>

Most results are known only by their position, so every call must give a row, even one that crashed or printed no
summary. Otherwise all the results after it would be taken for those of other cases.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from ci_lib.perf.formats.checks import as_failure
from ci_lib.perf.formats.ck_lines import (
    FMHA_LINE,
    NO_KERNEL,
    SUMMARY_START,
    TILE_GEMM_START,
    WRONG_ANSWER,
    block_summary,
    fmha_summary,
    name_of_problem,
    summary,
)
from ci_lib.perf.formats.model import Row
from ci_lib.perf.formats.reader import CRASH, CRASH_WORDS, Reader, Request, crash_in
from ci_lib.perf.formats.text import OWN_MARK, excerpt

# Any line but a trial, the chatter around one, or an empty line. Trials are nearly all of a log, so they are passed
# over in bulk, and are read only if no summary follows.
_NOTABLE_LINE = re.compile(
    r"\n(?!Perf: |launch_and_time_kernel|Warm up|Start running|arg\.|\n)(?!.*\n(?<=support this problem\n))(.+)"
)
_TIMED_TRIAL = re.compile(r"^Perf: .*", re.MULTILINE)
# The program printed its usage, or the shell could not start it.
_NOTHING_RAN = re.compile(
    r"^arg1: |^Usage of |^cannot find operation|ckProfiler: (?:command not found|No such file|error while)"
)
_FOUND_KERNELS = re.compile(r"[Ff]ound \d+ instances$")
_NO_KERNEL_RAN = "Error: No kernel is "
_UNIMPLEMENTED = re.compile(r"is not implemented$")
_VERIFIED = re.compile(r"erification:? SUCCE")

# Some operations print their summary as a block of lines with these keys, in this order.
_BLOCK_KEYS = ("name", "avg_time", "tflops", "GB/s")
# A call is ended once it holds this many characters of trials, so that a log without summaries cannot fill the memory.
_MOST_TRIAL_CHARACTERS = 4 * 1024 * 1024
_MOST_TENSORS = 100


@dataclass
class _Call:
    """What is known of a call that has not finished its summary yet."""

    line_number: int = 0
    first_tensor: str | None = None
    # The lines that describe its tensors, which tell two problems apart where the summary names neither.
    tensors: list[str] = field(default_factory=list)
    # The problem, if it has a line of its own before the summary.
    problem: str = ""
    # Stretches of the log that hold trials, still unread, and their total length.
    trials: list[str] = field(default_factory=list)
    trial_characters: int = 0
    # It printed "found N instances", so it is ckProfiler trying many kernels, and not an example.
    searches_kernels: bool = False
    is_verified: bool = False
    verification_failure: str | None = None
    # The fields so far of a summary that is a block of lines.
    summary_fields: dict[str, str] | None = None

    @property
    def has_begun(self) -> bool:
        has_run = bool(self.trials) or self.is_verified or self.searches_kernels
        return has_run or self.first_tensor is not None or self.summary_fields is not None

    @property
    def has_rates(self) -> bool:
        """Whether its summary must have a rate. Only trials without one show that it is not merely cut short."""
        timed_trials = [trials for trials in self.trials if "\nPerf: " in trials]
        return not timed_trials or any(" GB/s" in trials for trials in timed_trials)


class _CallSplitter:
    """Is fed a log in order, tells where one call ends and the next begins, and adds a row to `rows` for each.

    The last row is provisional, since a crash's message or a failed verification may follow a summary.
    """

    def __init__(self, timed: bool) -> None:
        self.rows: list[Row] = []
        self._timed = timed
        self._call = _Call()
        # If the last row is a crash: the index in CRASH_WORDS of the latest thing that this crash has printed.
        self._crash_progress: int | None = None
        # The last row is of a call of CK Tile whose line did not say whether its answer was right.
        self._awaits_verification = False

    def feed_trials(self, text: str, line_number: int) -> None:
        """Hold on to a stretch of lines that are not notable, if there are trials among them."""
        if "\nPerf: " not in text and "support this problem" not in text:
            return
        if self._call.summary_fields is not None or self._call.trial_characters > _MOST_TRIAL_CHARACTERS:
            self.end_call()
        call = self._call
        call.line_number = call.line_number or line_number
        call.trials.append(text)
        call.trial_characters += len(text)

    def feed_line(self, line: str, line_number: int) -> None:
        """Read one notable line, which has been stripped."""
        summary_fields = self._call.summary_fields
        if summary_fields is not None and self._continue_summary_block(summary_fields, line):
            return
        if ", lengths {" in line:
            self._on_tensor(line, line_number)
        elif SUMMARY_START.match(line):
            self._on_summary(line, line_number)
        elif line.startswith("length = "):
            self._call.problem = line
        elif line.startswith("Best configuration parameters"):
            self._call.summary_fields = {}
            self._call.line_number = line_number
        elif line.startswith("Perf: "):
            # This trial was indented, or it would not have been notable.
            self.feed_trials(f"\n{line}", line_number)
        elif line.endswith(" instances") and _FOUND_KERNELS.search(line):
            self._on_search(line_number)
        elif FMHA_LINE.match(line):
            self._on_fmha_line(line, line_number)
        elif line.startswith(TILE_GEMM_START):
            self._on_summary(line, line_number)
            self._awaits_verification = True
        else:
            self._on_rare_line(line, line_number)

    def end_call(self) -> None:
        """End the current call, if there is one, although no summary of one line has come."""
        call = self._call
        if call.summary_fields is not None:
            self._end_call_with(block_summary(call.summary_fields, call.line_number, has_rates=call.has_rates))
        elif call.has_begun or (call.verification_failure and not self.rows):
            for row in self._rows_without_summary(call):
                # Each row ends the call, and each must get the call's verification failure.
                self._call = call
                self._end_call_with(row)
        elif call.verification_failure:
            # No call has begun since the last summary, so the failure belongs to that one.
            self.rows[-1] = as_failure(self.rows[-1], call.verification_failure)
            self._call = _Call()

    def _end_call_with(self, row: Row) -> None:
        if self._call.verification_failure:
            row = Row(row.name, failure=self._call.verification_failure, note=row.note, line=row.line)
        if not row.name and self._call.tensors:
            row = replace(row, identity="\n".join(self._call.tensors))
        self.rows.append(row)
        self._call = _Call()
        self._crash_progress = None
        self._awaits_verification = False

    def _continue_summary_block(self, fields: dict[str, str], line: str) -> bool:
        """Return whether the line is a field of the open summary. Its last field, or any other line, ends the call."""
        key, _, value = line.partition(":")
        if key not in _BLOCK_KEYS:
            self.end_call()
            return False
        fields[key] = value.strip()
        if key == _BLOCK_KEYS[-1]:
            self.end_call()
        return True

    def _on_summary(self, line: str, line_number: int) -> None:
        row = summary(line, line_number)
        # Only the operations that start their summary in lower case describe the problem in the line before it.
        if line.startswith("best perf"):
            row = replace(row, name=name_of_problem(self._call.problem))
        self._end_call_with(row)

    def _on_search(self, line_number: int) -> None:
        # Some operations print no tensors, and then this is the first line of a call.
        if self._call.searches_kernels:
            self.end_call()
        self._call.searches_kernels = True
        self._call.line_number = self._call.line_number or line_number

    def _on_tensor(self, line: str, line_number: int) -> None:
        name, _, _ = line.partition("dim ")
        # A call prints its tensors first, and each of them once. Any other tensor belongs to the next call.
        call = self._call
        is_past_tensors = call.trials or call.verification_failure or call.is_verified
        if is_past_tensors or call.first_tensor == name:
            self.end_call()
        if self._call.first_tensor is None:
            self._call.first_tensor = name
            self._call.line_number = line_number
        if len(self._call.tensors) < _MOST_TENSORS:
            self._call.tensors.append(line)

    def _on_fmha_line(self, line: str, line_number: int) -> None:
        """Read a line that is a whole call."""
        if self._call.has_begun:
            self.end_call()
        if WRONG_ANSWER.search(line):
            self._call.verification_failure = "verification failed: valid:n"
        row = fmha_summary(line, line_number)
        if self._timed and not row.readings:
            row = as_failure(row, "the call was not timed")
        self._end_call_with(row)
        self._awaits_verification = "valid:" not in line

        # The example writes its line piece by piece, so the words of a crash land in the middle of it.
        if crash := CRASH.search(line):
            self.rows[-1] = Row(row.name, failure=crash_in(line[crash.start() :]), line=line_number)
            self._crash_progress = CRASH_WORDS.index(crash[0])

    def _on_rare_line(self, line: str, line_number: int) -> None:
        if line.startswith("what():") and self._crash_progress is not None:
            # The message of a C++ exception says more than the line that announced it.
            message = excerpt(line.removeprefix("what():"))
            self.rows[-1] = replace(self.rows[-1], failure=f"crashed: {message}")
        elif WRONG_ANSWER.search(line):
            self._on_wrong_answer(f"verification failed: {excerpt(line)}", line_number)
        elif crash := CRASH.search(line):
            self._on_crash(CRASH_WORDS.index(crash[0]), line, line_number)
        elif _VERIFIED.search(line):
            self._call.is_verified = True
        elif line.startswith(OWN_MARK):
            self.end_call()
            self._crash_progress = None
            self._awaits_verification = False
        elif _NOTHING_RAN.search(line):
            self._on_call_that_ran_nothing(Row(failure=f"nothing ran: {excerpt(line, 80)}", line=line_number))
        elif line.startswith(_NO_KERNEL_RAN):
            # A timed call has printed a summary of zeros before this, and has its row.
            if self._call.has_begun or not self.rows:
                self._end_call_with(Row(failure=NO_KERNEL, line=line_number))
        elif _UNIMPLEMENTED.search(line):
            self._on_call_that_ran_nothing(Row(skipped=excerpt(line), line=line_number))

    def _on_call_that_ran_nothing(self, row: Row) -> None:
        # If kernels have run since the last row, they were another call's.
        if self._call.trials or self._call.verification_failure:
            self.end_call()
        self._end_call_with(row)

    def _on_wrong_answer(self, failure: str, line_number: int) -> None:
        call = self._call
        if self._awaits_verification and not call.has_begun:
            self.rows[-1] = as_failure(self.rows[-1], failure)
            return
        # The first complaint stands, unless this is the line that counts the errors.
        if not call.verification_failure or "max err:" in failure:
            call.verification_failure = failure
            call.line_number = call.line_number or line_number

    def _on_crash(self, progress: int, line: str, line_number: int) -> None:
        # One crash prints several lines, always in the order of CRASH_WORDS.
        follows_last_crash = self._crash_progress is not None and progress > self._crash_progress
        if self._call.has_begun or not follows_last_crash:
            self._end_call_with(Row(failure=crash_in(line), line=line_number))
        self._crash_progress = progress

    def _rows_without_summary(self, call: _Call) -> list[Row]:
        """Return the rows of a call that printed no summary, which is a failure unless it is one of CK's examples."""
        timed_trials = _TIMED_TRIAL.findall("".join(call.trials))
        if timed_trials:
            rows = [summary(trial, call.line_number) for trial in timed_trials]
            # An example runs one kernel. ckProfiler tries many, and pads their times with spaces.
            kernels = {row.note for row in rows}
            pads_times = timed_trials[0].startswith("Perf:  ")
            if len(kernels) == 1 and not call.searches_kernels and not pads_times:
                return rows
        elif call.is_verified and not self._timed:
            return [Row(line=call.line_number)]
        elif call.trials:
            return [Row(failure=NO_KERNEL, line=call.line_number)]
        return [Row(failure="the call ended without a summary", line=call.line_number)]


def _read_rows(request: Request) -> Iterator[Row]:
    splitter = _CallSplitter(request.timed)
    lines_read = 0
    for block in request.text.blocks():
        # This is always the offset of the newline that precedes the first unread line.
        position = 0
        for notable in _NOTABLE_LINE.finditer(block):
            if position < notable.start():
                passed_over = block[position : notable.start()]
                splitter.feed_trials(passed_over, lines_read + 1)
                lines_read += passed_over.count("\n")
            position = notable.end()
            lines_read += 1
            splitter.feed_line(notable[1].strip(), lines_read)

        passed_over = block[position:-1]
        splitter.feed_trials(passed_over, lines_read + 1)
        lines_read += passed_over.count("\n")

        # The last row is held back, since the next block may still change it.
        yield from splitter.rows[:-1]
        del splitter.rows[:-1]
    splitter.end_call()
    yield from splitter.rows


def _failure_in(line: str) -> str | None:
    if WRONG_ANSWER.search(line):
        return f"verification failed: {excerpt(line)}"
    if _NOTHING_RAN.search(line):
        return f"nothing ran: {excerpt(line, 80)}"
    return crash_in(line)


READER = Reader(
    rows=_read_rows,
    failure_in=_failure_in,
    signature=(
        rf"\n(?: ?(?:{SUMMARY_START.pattern})|Best configuration|Perf: |arg1: tensor|{FMHA_LINE.pattern})"
        rf"|{TILE_GEMM_START}|dim \d, lengths"
    ),
    every_row_has_every_metric=True,
)
