"""Modbus units on pymodbus. Usage: units.py PORT_OR_PATH DELAY_FILE

Unit 1 has each type in each word order: high word first in its input registers, and low word first in
its holding registers. Unit 2 has the time of each request at address 0, and its negative at address 10.
Each number in DELAY_FILE delays one answer for that address 0 by so many seconds. The file is then removed.
"""

import asyncio
import sys
import time
from pathlib import Path

from pymodbus.client import ModbusTcpClient
from pymodbus.server import ModbusSerialServer, ModbusTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice

NUMBERS = {
    "INT16": -104,
    "UINT16": 65000,
    "INT32": -123456789,
    "UINT32": 4000000001,
    "INT64": -1234567890123456789,
    "UINT64": 18000000000000000001,
    "FLOAT32": 1013.25,
    "FLOAT64": -2.718281828459045,
}
IN_ORDER = asyncio.Lock()  # A real device answers one request after another.


def encode(number, name, order="big"):
    return ModbusTcpClient.convert_to_registers(number, ModbusTcpClient.DATATYPE[name], word_order=order)


def table(order):
    words = [word for name, number in NUMBERS.items() for word in encode(number, name, order)]
    return [SimData(0, values=[*words, 32767], datatype=DataType.REGISTERS)]


async def stamp(_function, start, address, _count, registers, _values):
    now, delay = int(time.time()), Path(sys.argv[2])
    async with IN_ORDER:
        if address == 0 and delay.exists():
            seconds, *rest = delay.read_text().split()
            await asyncio.sleep(float(seconds))
            if rest:
                delay.write_text(" ".join(rest))
            else:
                delay.unlink()
    registers[address - start : address - start + 4] = encode(-now if address else now, "INT64")


async def main():
    bits = [SimData(0, values=False, datatype=DataType.BITS)]
    units = [
        SimDevice(1, simdata=(bits, bits, table("little"), table("big"))),
        SimDevice(2, simdata=[SimData(0, count=14, datatype=DataType.REGISTERS)], action=stamp),
    ]
    if sys.argv[1].isdigit():
        server = ModbusTcpServer(units, address=("127.0.0.1", int(sys.argv[1])), ignore_missing_devices=True)
    else:
        server = ModbusSerialServer(units, port=sys.argv[1], ignore_missing_devices=True)
    await server.serve_forever()


asyncio.run(main())
