// The simulated DDR behind the core's AXI masters.
//
// AXI promises no order between two accesses until the first has its response. So where two overlap, the
// later one takes effect first, and a core that counts on their order gets wrong data.
#pragma once

#include <cstring>
#include <deque>
#include <random>
#include <vector>

#include "Vtop.h"
#include "burst.h"
#include "interface.h"

struct MemorySettings {
    double bytes_per_cycle;
    uint32_t base;
    uint64_t seed;
    double stall_share;
    uint64_t extra_latency;
    uint64_t error_start, error_end;
    uint8_t error_response;
};

class Memory {
public:
    static constexpr size_t OUTSTANDING = 8;
    std::vector<uint64_t> words;
    uint64_t read_bytes = 0, written_bytes = 0;

    Memory(Vtop& pins, const MemorySettings& settings)
        : pins(pins), settings(settings), dram(settings.bytes_per_cycle), random(settings.seed) {
        for (int port = 0; port < PORTS; ++port)
            pins.arready[port] = pins.awready[port] = pins.wready[port] = pins.rvalid[port] = pins.bvalid[port] = 0;
    }

    // Takes this cycle's transfers, then sets the pins for the next cycle.
    void step(uint64_t cycle) {
        for (int port = 0; port < PORTS; ++port) {
            take_read_transfers(port, cycle);
            take_write_transfers(port, cycle);
        }
        dram.step(cycle);
        for (int port = 0; port < PORTS; ++port) drive(port, cycle + 1);
    }

    // A port whose last write has no response yet, or -1.
    int writing_port() const {
        for (int port = 0; port < PORTS; ++port)
            if (!ports[port].writes.empty() || pins.awvalid[port] || pins.wvalid[port]) return port;
        return -1;
    }

    // A port that still has a burst in flight, or -1.
    int busy_port() const {
        for (int port = 0; port < PORTS; ++port)
            if (!ports[port].reads.empty() || !ports[port].writes.empty() || pins.arvalid[port]) return port;
        return -1;
    }

private:
    struct Port {
        Channel<AddressBeat> read_address, write_address;
        Channel<DataBeat> write_data;
        std::deque<Burst> reads, writes;
        size_t complete_writes = 0;
    };

    Vtop& pins;
    const MemorySettings settings;
    Dram dram;
    std::mt19937_64 random;
    Port ports[PORTS];

    void take_read_transfers(int port, uint64_t cycle) {
        Port& state = ports[port];
        if (pins.rvalid[port] && pins.rready[port]) {
            pins.rvalid[port] = 0;
            read_bytes += BEAT_BYTES;
            if (++state.reads.front().beats_moved == state.reads.front().beats) state.reads.pop_front();
        }
        const AddressBeat asked{pins.araddr[port], pins.arid[port], pins.arlen[port], pins.arsize[port], pins.arburst[port]};
        if (!state.read_address.transfers(pins.arvalid[port], pins.arready[port], asked, port, "AR")) return;
        Burst& burst = state.reads.emplace_back(checked_burst(asked, port, "read", cycle));
        if (burst.response == OKAY) std::memcpy(burst.data, word_at(burst.address), burst.bytes());
        request(burst);
    }

    void take_write_transfers(int port, uint64_t cycle) {
        Port& state = ports[port];
        if (pins.bvalid[port] && pins.bready[port]) {
            pins.bvalid[port] = 0;
            const Burst& burst = state.writes.front();
            if (burst.response == OKAY) burst.write_into(word_at(burst.address), burst.address, burst.beats);
            state.writes.pop_front();
            --state.complete_writes;
        }
        const DataBeat beat{pins.wdata[port], pins.wstrb[port], pins.wlast[port]};
        if (state.write_data.transfers(pins.wvalid[port], pins.wready[port], beat, port, "W")) {
            Burst& burst = state.writes[state.complete_writes];
            burst.data[burst.beats_moved] = beat.data;
            burst.strobes[burst.beats_moved++] = beat.strobes;
            written_bytes += BEAT_BYTES;
            if (beat.last != (burst.beats_moved == burst.beats))
                throw Violation(port, "WLAST is wrong on beat " + std::to_string(burst.beats_moved) + " of " +
                                          std::to_string(burst.beats));
            if (beat.last) {
                ++state.complete_writes;
                overtake_earlier_bursts(burst, port);
                request(burst);
            }
        }
        const AddressBeat asked{pins.awaddr[port], pins.awid[port], pins.awlen[port], pins.awsize[port], pins.awburst[port]};
        if (state.write_address.transfers(pins.awvalid[port], pins.awready[port], asked, port, "AW"))
            state.writes.push_back(checked_burst(asked, port, "write", cycle));
    }

    void overtake_earlier_bursts(Burst& write, int port) {
        for (int other = 0; other < PORTS; ++other) {
            for (Burst& read : ports[other].reads)
                if (read.requested <= write.requested) write.write_into(read.data, read.address, read.beats);
            for (const Burst& earlier : ports[other].writes)
                if (other != port) earlier.write_into(write.data, write.address, write.beats);
        }
    }

    void drive(int port, uint64_t cycle) {
        const Port& state = ports[port];
        pins.arready[port] = state.reads.size() < OUTSTANDING && !stalls();
        pins.awready[port] = state.writes.size() < OUTSTANDING && !stalls();
        pins.wready[port] = state.complete_writes < state.writes.size() && !stalls();
        if (!pins.rvalid[port] && !state.reads.empty() && state.reads.front().due <= cycle && !stalls()) {
            const Burst& burst = state.reads.front();
            pins.rvalid[port] = 1;
            pins.rid[port] = burst.id;
            pins.rdata[port] = burst.data[burst.beats_moved];
            pins.rresp[port] = burst.response;
            pins.rlast[port] = burst.beats_moved + 1 == burst.beats;
        }
        if (!pins.bvalid[port] && !state.writes.empty() && state.writes.front().due <= cycle && !stalls()) {
            pins.bvalid[port] = 1;
            pins.bid[port] = state.writes.front().id;
            pins.bresp[port] = state.writes.front().response;
        }
    }

    Burst checked_burst(const AddressBeat& asked, int port, const char* direction, uint64_t cycle) const {
        Burst burst;
        burst.address = asked.address / BEAT_BYTES * BEAT_BYTES;
        burst.beats = asked.length + 1;
        burst.requested = cycle;
        burst.id = asked.id;
        const int64_t start = int64_t{burst.address} - settings.base, end = start + burst.bytes();
        const auto refuse = [&](const std::string& why) {
            throw Violation(port, std::string("the ") + direction + " of " + std::to_string(burst.beats) +
                                      " beats at image offset " + std::to_string(start) + " " + why);
        };
        if (burst.beats > LONGEST_BURST) refuse("is longer than 16 beats");
        if (asked.size != AddressBeat::FULL_WIDTH) refuse("has beats that are not 64 bits");
        if (asked.kind != AddressBeat::INCREMENTING) refuse("is not an incrementing burst");
        if (burst.address % PAGE_BYTES + burst.bytes() > PAGE_BYTES) refuse("crosses a 4 KiB boundary");
        if (start < int64_t(settings.error_end) && end > int64_t(settings.error_start) && start >= 0)
            burst.response = settings.error_response;
        else if (start < 0 || uint64_t(end) > words.size() * BEAT_BYTES)
            refuse("is outside the image of " + std::to_string(words.size() * BEAT_BYTES) + " bytes");
        return burst;
    }

    void request(Burst& burst) {
        const uint64_t extra = settings.extra_latency ? random() % (settings.extra_latency + 1) : 0;
        dram.request(burst.address, burst.bytes(), extra, &burst.due);
    }

    bool stalls() { return settings.stall_share > 0 && (random() >> 11) * 0x1p-53 < settings.stall_share; }

    uint64_t* word_at(uint32_t address) { return &words[(address - settings.base) / BEAT_BYTES]; }
};
