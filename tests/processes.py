"""Running test code in a fresh interpreter, for settings that JAX reads only once."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def started(code, n_devices, *arguments):
    environment = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(n_devices)}
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.Popen(command, cwd=ROOT, env=os.environ | environment)


def finish(*processes):
    try:
        assert [process.wait(180) for process in processes] == [0] * len(processes)
    finally:
        for process in processes:
            process.kill()
