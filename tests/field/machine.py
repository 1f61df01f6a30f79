"""A virtual gateway: Debian under QEMU, as .ci/vm prepares it, with systemd as its first process.

It has an emulated CAN card with two ports on one bus, a USB socket and a serial port. All that it
can reach of the network is one port of the host's loopback, which it knows as BROKER_HOST.
"""

import json
import os
import shutil
import socket
import subprocess
import time
from pathlib import Path

from tests.parts import ROOT, Process, wait_until

IMAGES = Path(os.environ.get("ODOLAKE_VM", "/var/cache/odolake/vm"))
BROKER_HOST = "10.0.2.100"
PATIENCE_S = 300  # it is emulated, and the host may be busy


def make_disk(environment, folder):
    """The gateway's /opt/odolake: a virtual environment, with the tests inside it."""
    tree, disk = folder / "opt", folder / "opt.disk"
    shutil.copytree(environment, tree, symlinks=True, copy_function=os.link)
    shutil.copytree(ROOT / "tests", tree / "tests", ignore=shutil.ignore_patterns("__pycache__"))
    subprocess.run(["/usr/sbin/mke2fs", "-q", "-t", "ext4", "-d", tree, disk, "1G"], check=True)
    return disk


class Machine:
    def __init__(self, folder, disk, broker_port, serial_port):
        assert (IMAGES / "recipe").exists(), "the virtual gateway is not prepared; run .ci/vm"
        self.broker_port = broker_port
        forward = f"tcp:{BROKER_HOST}:{broker_port}-cmd:busybox nc 127.0.0.1 {broker_port}"
        options = [
            *[("-accel", "tcg"), ("-cpu", "Nehalem"), ("-m", 768), ("-display", "none")],
            ("-rtc", "base=2010-01-01"),  # like a Raspberry Pi, it does not know the time
            *[("-kernel", IMAGES / "kernel"), ("-initrd", IMAGES / "initrd")],
            ("-append", "console=ttyS0 quiet rw net.ifnames=0 mitigations=off cryptomgr.notests"),
            ("-drive", f"file={IMAGES / 'disk'},format=raw,if=virtio,snapshot=on"),
            ("-drive", f"file={disk},format=raw,if=virtio,snapshot=on"),
            ("-nic", f"user,model=virtio-net-pci,restrict=on,guestfwd={forward}"),
            *[
                ("-serial", "file:/dev/stdout"),
                ("-chardev", f"serial,id=header,path={serial_port}"),
            ],
            ("-serial", "chardev:header"),
            *[("-object", "can-bus,id=wires"), *[("-device", "kvaser_pci,canbus=wires")] * 2],
            *[("-device", "qemu-xhci"), ("-device", "virtio-serial"), ("-device", "virtio-rng")],
            ("-chardev", f"socket,id=tests,path={folder / 'shell'},server=on,wait=off"),
            ("-device", "virtserialport,chardev=tests,name=tests"),
            ("-qmp", f"unix:{folder / 'qmp'},server=on,wait=off"),
        ]
        words = [word for option in options for word in option]
        self.qemu = Process(["qemu-system-x86_64", "-nodefaults", *words], folder / "console.log")
        self._folder = folder

    def __enter__(self):
        self.qemu.start()
        try:
            wait_until(lambda: (self._folder / "qmp").exists() or not self.qemu.running)
            assert self.qemu.running, self.qemu.output
            self._qmp, self._shell = self._connect("qmp"), self._connect("shell")
            self.control("qmp_capabilities")
            self._await_boot()
        except BaseException:
            self.qemu.kill()
            raise
        return self

    def __exit__(self, *_):
        self.qemu.kill()

    def attempt(self, command):
        """A shell command's exit status and output."""
        status, output = _exchange(self._shell, command)
        return status, output.strip()

    def run(self, command):
        status, output = self.attempt(command)
        assert status == 0, f"{command}\n{output}"
        return output

    def wait_for(self, command):
        deadline = time.monotonic() + PATIENCE_S / 2
        while self.attempt(command)[0]:
            assert time.monotonic() < deadline, f"{command}\n{self.run('journalctl -n 40')}"
            time.sleep(0.5)

    def control(self, verb, **arguments):
        answer = _exchange(self._qmp, {"execute": verb, "arguments": arguments})
        while not answer.keys() & {"return", "error"}:  # a greeting, or an event
            answer = json.loads(self._qmp.readline())
        assert "error" not in answer, answer

    def cut_power(self):
        self.control("system_reset")
        self._await_boot()

    def _await_boot(self):
        assert json.loads(self._shell.readline()) == [0, "booted"]
        self.run("ip address add 10.0.2.15/24 dev eth0; ip link set eth0 up")

    def _connect(self, name):
        with socket.socket(socket.AF_UNIX) as link:
            link.settimeout(PATIENCE_S)
            wait_until(lambda: link.connect_ex(str(self._folder / name)) == 0)
            return link.makefile("rwb")


def _exchange(stream, request):
    stream.write(json.dumps(request).encode() + b"\n")
    stream.flush()
    return json.loads(stream.readline())
