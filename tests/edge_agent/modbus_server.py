"""Real Modbus servers for tests: on a TCP port, or on the far end of a pseudo-terminal."""

import asyncio
import os
import select
import threading
import tty
from contextlib import ExitStack, contextmanager

from pymodbus.server import ModbusSerialServer, ModbusTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice

# Raw registers that the example profiles decode to these values.
PUMP = [182, 0x86A0, 0x0001, 0x4212, 0xCCCD, 0b101]
PUMP_VALUES = {"flow_lpm": 18.2, "power_w": 100_000, "panel_v": 36.7, "locked": 1}
PROBE = [314, 65516]
PROBE_VALUES = {"soil_moisture_pct": 31.4, "soil_temp_c": -2}


class Line:
    """Devices by address. Change `registers`, or add to `silent`, while it runs."""

    def __init__(self, registers):
        self.registers = {address: list(words) for address, words in registers.items()}
        self.silent = set()
        self.settings = {}
        self.asked = []

    def devices(self):
        return [
            SimDevice(
                address,
                [SimData(0, values=list(words), datatype=DataType.REGISTERS)],
                action=self._refresher(address),
            )
            for address, words in self.registers.items()
        ]

    def on_packet(self, sending, data):
        return b"" if sending and self.asked[-1] in self.silent else data

    def _refresher(self, address):
        async def refresh(_function, _start, _address, _count, current, _written):
            self.asked.append(address)
            current[: len(self.registers[address])] = self.registers[address]

        return refresh


@contextmanager
def serving(transport, registers):
    """Yield a running Line, whose `settings` make a source that reads it."""
    line, loop = Line(registers), asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever)
    thread.start()

    async def start(far_end):
        if transport == "tcp":
            server = ModbusTcpServer(
                line.devices(), address=("127.0.0.1", 0), trace_packet=line.on_packet
            )
        else:
            server = ModbusSerialServer(
                line.devices(), port=far_end, baudrate=9600, trace_packet=line.on_packet
            )
        await server.serve_forever(background=True)
        return server

    with ExitStack() as stack:
        stack.callback(lambda: (loop.call_soon_threadsafe(loop.stop), thread.join(), loop.close()))
        near_end, far_end = stack.enter_context(_cable()) if transport == "rtu" else (None, None)
        server = asyncio.run_coroutine_threadsafe(start(far_end), loop).result()
        stack.callback(lambda: asyncio.run_coroutine_threadsafe(server.shutdown(), loop).result())
        if transport == "tcp":
            port = server.transport.sockets[0].getsockname()[1]
            line.settings = {"kind": "modbus", "host": "127.0.0.1", "port": port}
        else:
            line.settings = {"kind": "modbus", "serial": near_end}
        yield line


@contextmanager
def _cable():
    """Yield the names of two terminals that are wired to each other."""
    (left, left_end), (right, right_end) = os.openpty(), os.openpty()
    tty.setraw(left_end)
    tty.setraw(right_end)
    unplugged = threading.Event()

    def carry():
        waiting = select.poll()
        for end in (left, right):
            waiting.register(end, select.POLLIN)
        while not unplugged.is_set():
            for end, _ in waiting.poll(100):
                os.write(right if end == left else left, os.read(end, 1024))

    thread = threading.Thread(target=carry)
    thread.start()
    try:
        yield os.ttyname(left_end), os.ttyname(right_end)
    finally:
        unplugged.set()
        thread.join()
        for descriptor in (left, left_end, right, right_end):
            os.close(descriptor)
