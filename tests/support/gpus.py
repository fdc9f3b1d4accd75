"""Stand-ins for the GPU vendors' tools. Their output is synthetic, in the layout of the real ones."""

import os
import shlex

_ROCMINFO_START = "\x1b[37mROCk module is loaded\x1b[0m\n==========\nHSA Agents\n==========\n"
_ROCMINFO_END = "*** Done ***\n"
_FIRST_CARD_SERIAL = 0xA0


def _agent_text(number, name, kind, uuid):
    """Return rocminfo's paragraph on one HSA agent, which is a CPU or a GPU."""
    text = f"*******\nAgent {number}                  \n*******\n"
    text += f"  Name:                    {name}     \n"
    if uuid:
        text += f"  Uuid:                    {uuid}     \n"
    text += f"  Marketing Name:          Synthetic {kind}\n"
    text += f"  Device Type:             {kind}     \n"
    text += "  Compute Unit:            104\n"
    if kind == "GPU":
        text += f"  ISA Info:\n    ISA 1\n      Name:                    amdgcn-amd-amdhsa--{name}:sramecc+:xnack-\n"
    return text


def rocminfo_text(*architectures, uuid="GPU-{:016x}"):
    """Return rocminfo's output for one CPU and a GPU of each architecture.

    `uuid` is the pattern of the cards' identifiers. It may be 'GPU-XX' or None, as on some real machines.
    """
    cpu_uuid = "CPU-XX" if uuid else None
    agents = [_agent_text(1, "Synthetic CPU", "CPU", cpu_uuid)]
    for index, architecture in enumerate(architectures):
        card_uuid = uuid.format(_FIRST_CARD_SERIAL + index) if uuid else None
        agents.append(_agent_text(len(agents) + 1, architecture, "GPU", card_uuid))
    return _ROCMINFO_START + "".join(agents) + _ROCMINFO_END


def fake_tool(folder, name, text, status=0):
    """Write a program that prints `text` and exits with `status`, and return its folder.

    It reads them from the files `<name>.txt` and `<name>.status` beside it, which a test may rewrite.
    """
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{name}.txt").write_text(text)
    (folder / f"{name}.status").write_text(str(status))
    (folder / name).write_text('#!/bin/sh\ncat "$0.txt"\nexit "$(cat "$0.status")"\n')
    (folder / name).chmod(0o755)
    return folder


def path_with(folder):
    """Return a value for PATH that has the folder first."""
    return f"{folder}{os.pathsep}{os.environ['PATH']}"


def breaking_script(name="rocminfo"):
    """Return a stage's script that leaves the fake tool reporting a broken GPU, and fails."""
    error_line = shlex.quote("hsa api call failure: HSA_STATUS_ERROR_OUT_OF_RESOURCES")
    return f'echo {error_line} > "$(command -v {name}).txt"; exit 1'
