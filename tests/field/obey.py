"""Runs in the virtual gateway: takes shell commands from a virtual serial port, one a line."""

import json
import subprocess
from pathlib import Path

if __name__ == "__main__":
    with Path("/dev/virtio-ports/tests").open("r+b", buffering=0) as port:
        reader, writer = (open(port.fileno(), mode, closefd=False) for mode in ("rb", "wb"))  # noqa: SIM115
        answer = [0, "booted"]
        while True:
            writer.write(json.dumps(answer).encode() + b"\n")
            writer.flush()
            command = ["bash", "-eo", "pipefail", "-c", json.loads(reader.readline())]
            done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
            answer = [done.returncode, done.stdout.decode(errors="replace")]
