import random
from collections import deque

from chassis_bench import ARCHITECTURE, READ_PORTS, WRITE_PORTS, Bench, case, run_on_chassis
from cocotb.triggers import RisingEdge

from accelc.hw.isa.common import ADDRESS_BITS
from accelc.hw.rtl.ports import READ_LATENCY, WORD

WORDS, BANKS = ARCHITECTURE.scratchpad_words, ARCHITECTURE.scratchpad_banks


def granted(bench, requests, yielding=()):
    """Checks that each bank serves the first port that asks for it, and returns those.

    Ports that are `yielding` come last.
    """
    winners = {}
    for port, address in sorted(requests.items(), key=lambda request: request[0] in yielding):
        winners.setdefault(address % BANKS, port)
        assert bool(bench.pin(f"{port}_ready").value) == (winners[address % BANKS] == port)
    return list(winners.values())


@case
async def random_traffic_on_every_port(dut):
    bench = await Bench.start(dut)
    # Few addresses, so that reads follow writes closely. They differ in each bit, and some lie past the end.
    starts = [0, WORDS - 2, WORDS, *(1 << bit for bit in range(3, ADDRESS_BITS)), (1 << ADDRESS_BITS) - 4]
    addresses = [start + word for start in starts for word in range(4)] + list(range(4, 8))
    contents, returning, checked = {}, deque([{}] * READ_LATENCY), 0
    for _ in range(3000):
        reads, writes = (
            {port: random.choice(addresses) for port in ports if random.random() < 0.8}
            for ports in (READ_PORTS, WRITE_PORTS)
        )
        words = {port: random.getrandbits(WORD.size) for port in WRITE_PORTS}
        for port in READ_PORTS + WRITE_PORTS:
            bench.pin(f"{port}_valid").value = port in reads | writes
            bench.pin(f"{port}_address").value = (reads | writes).get(port, random.choice(addresses))
        yielding = [port for port in READ_PORTS if random.random() < 0.4]
        for port in READ_PORTS:
            bench.pin(f"{port}_yields").value = port in yielding
        for port, word in words.items():
            bench.pin(f"{port}_data").value = word
        await RisingEdge(dut.clk)
        for port, word in returning.popleft().items():
            assert int(bench.pin(f"{port}_data").value) == word
            checked += 1
        defined = contents.keys() - writes.values()
        returning.append(
            {
                port: contents[reads[port]]
                for port in granted(bench, reads, yielding)
                if reads[port] in defined
            }
        )
        contents.update(
            {writes[port]: words[port] for port in granted(bench, writes) if writes[port] < WORDS}
        )
    assert checked > 3000


def test_scratchpad(tmp_path):
    run_on_chassis(__name__, tmp_path)
