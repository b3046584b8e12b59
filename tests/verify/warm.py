"""Runs `python SCRIPT` in a fork of a process that has torch loaded, which saves seconds a run.

The probe, its journal and PyTorch are the real ones. What this skips, Python's start-up and the
supervisor, is tested with real processes.
"""

import atexit
import importlib
import multiprocessing
import os
import runpy
import sys
import time

from gradfix._runtime.undo import put_back

CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(["torch", "torch._dynamo", "pytest"])


def supervise(program, folder, records, undo, lock):
    arguments = (str(folder), str(program.directory), list(program.command[1:]))
    process = CONTEXT.Process(target=_run, args=arguments, name="MainProcess")
    process.start()
    deadline = time.monotonic() + program.timeout
    while process.exitcode is None and not records.poll() and time.monotonic() < deadline:
        process.join(0.01)
    status = process.exitcode
    process.kill()
    process.join()
    return {"status": status, "output": "", "is_dropped": False, "files": put_back(undo)}


def _run(folder, directory, arguments):
    os.chdir(directory)
    sys.stdout = sys.stderr = open(os.devnull, "w")  # noqa: PTH123, SIM115
    sys.argv, sys.dont_write_bytecode = arguments, True
    sys.path[:0] = [directory, folder]
    sys.modules["torch"].set_num_threads(1)
    atexit._clear()
    importlib.import_module("_gradfix_probe.start").start(folder)
    try:
        runpy.run_path(os.path.join(directory, arguments[0]), run_name="__main__")  # noqa: PTH118
    except Exception as error:
        sys.excepthook(type(error), error, error.__traceback__)
        sys.exit(1)
    finally:
        atexit._run_exitfuncs()
