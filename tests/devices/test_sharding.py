"""Sharded results equal those of one device, and no large array moves between devices."""

import contextlib
import socket
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def run(*commands):
    with contextlib.ExitStack() as stack:
        processes = []
        for arguments in commands:
            command = [sys.executable, "-m", "tests.devices.sharded", *arguments]
            process = subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True)
            processes.append(stack.enter_context(process))
            stack.callback(process.kill)
        for process, (checks, *_) in zip(processes, commands, strict=True):
            assert process.communicate(timeout=600)[0].count("passed") == len(checks.split(","))


@pytest.mark.parametrize(
    "checks",
    [
        "compiled:nystrom,compiled:kcca,streamed:ridge,swept",
        pytest.param("compiled:kdr,compiled:kpca,streamed:hsic", marks=pytest.mark.thorough),
        pytest.param(
            "compiled:ridge,compiled:kcca_full,compiled:hsic,compiled:hsic_gradient,streamed:kpca",
            marks=pytest.mark.thorough,
        ),
        pytest.param("plain:ridge,plain:kcca_full,plain:kdr", marks=pytest.mark.thorough),
        pytest.param("explicit:ridge,explicit:kcca", marks=pytest.mark.thorough),
        "explicit:hsic",
    ],
)
def test_four_devices(checks):
    run([checks])


@pytest.mark.parametrize(
    "checks",
    [
        "plain:ridge",
        pytest.param(
            "plain:kpca,plain:kcca,plain:hsic,plain:kdr,swept", marks=pytest.mark.thorough
        ),
    ],
)
def test_two_processes(checks):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
    run([checks, address, "0"], [checks, address, "1"])
