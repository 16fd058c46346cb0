// The simulated DDR behind the core's AXI masters.
//
// AXI promises no order between two accesses until the first has its response. So where two overlap, the
// later one takes effect first, and a core that counts on their order gets wrong data.
#pragma once

#include <cstring>
#include <deque>
#include <list>
#include <vector>

#include "Vtop.h"
#include "burst.h"
#include "hostility.h"
#include "interface.h"

struct MemorySettings {
    double bytes_per_cycle;
    uint32_t base;
    uint64_t seed;
    double stall_share;
    uint64_t extra_latency;
    uint64_t error_start, error_end;
    uint8_t error_response;
    bool erratic = false;
};

class Memory {
public:
    std::vector<uint64_t> words;
    uint64_t read_bytes = 0, written_bytes = 0, requests = 0;

    Memory(Vtop& pins, const MemorySettings& settings)
        : pins(pins),
          settings(settings),
          dram(settings.bytes_per_cycle),
          hostility(settings.seed, settings.stall_share, settings.extra_latency, settings.erratic) {
        reset();
    }

    // The ports share the core's reset, and forget their bursts.
    void reset() {
        dram.forget_requests();
        for (int port = 0; port < PORTS; ++port) {
            ports[port] = {};
            pins.arready[port] = pins.awready[port] = pins.wready[port] = pins.rvalid[port] = pins.bvalid[port] = 0;
        }
    }

    // From now on, bursts that touch these offsets get `response`.
    void answer_with_errors(uint64_t start, uint64_t end, uint8_t response) {
        settings.error_start = start;
        settings.error_end = end;
        settings.error_response = response;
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

    // A port that still has a burst in flight, or -1.
    int busy_port() const {
        for (int port = 0; port < PORTS; ++port) {
            const Port& state = ports[port];
            if (!state.reads.empty() || !state.writes.empty() || !state.early_data.empty()) return port;
            if (pins.arvalid[port] || pins.awvalid[port] || pins.wvalid[port]) return port;
        }
        return -1;
    }

private:
    static constexpr size_t EARLY_BEATS = 2 * LONGEST_BURST;

    struct Port {
        Channel<AddressBeat> read_address, write_address;
        Channel<DataBeat> write_data;
        std::list<Burst> reads;
        std::list<Burst>::iterator answering;
        std::deque<Burst> writes;
        std::deque<DataBeat> early_data;
        size_t complete_writes = 0;
    };

    Vtop& pins;
    MemorySettings settings;
    Dram dram;
    Hostility hostility;
    Port ports[PORTS];

    void take_read_transfers(int port, uint64_t cycle) {
        Port& state = ports[port];
        if (pins.rvalid[port] && pins.rready[port]) {
            pins.rvalid[port] = 0;
            read_bytes += BEAT_BYTES;
            if (++state.answering->beats_moved == state.answering->beats) state.reads.erase(state.answering);
        }
        const AddressBeat asked{pins.araddr[port], pins.arid[port], pins.arlen[port], pins.arsize[port],
                                pins.arburst[port], pins.arcache[port], pins.arprot[port]};
        if (!state.read_address.transfers(pins.arvalid[port], pins.arready[port], asked, port, "AR")) return;
        Burst& burst = state.reads.emplace_back(checked_burst(asked, port, "read", cycle));
        if (burst.response == OKAY) std::memcpy(burst.data, word_at(burst.address), burst.bytes());
        else std::generate_n(burst.data, burst.beats, [&] { return hostility.garbage(); });
        request(burst, port);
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
        if (state.write_data.transfers(pins.wvalid[port], pins.wready[port], beat, port, "W"))
            state.early_data.push_back(beat);
        const AddressBeat asked{pins.awaddr[port], pins.awid[port], pins.awlen[port], pins.awsize[port],
                                pins.awburst[port], pins.awcache[port], pins.awprot[port]};
        if (state.write_address.transfers(pins.awvalid[port], pins.awready[port], asked, port, "AW"))
            state.writes.push_back(checked_burst(asked, port, "write", cycle));
        for (; !state.early_data.empty() && state.complete_writes < state.writes.size(); state.early_data.pop_front())
            add_to_burst(state.early_data.front(), port);
    }

    void add_to_burst(const DataBeat& beat, int port) {
        Burst& burst = ports[port].writes[ports[port].complete_writes];
        burst.data[burst.beats_moved] = beat.data;
        burst.strobes[burst.beats_moved++] = beat.strobes;
        written_bytes += BEAT_BYTES;
        if (beat.last != (burst.beats_moved == burst.beats))
            throw Violation(port, "WLAST is wrong on beat " + std::to_string(burst.beats_moved) + " of " +
                                      std::to_string(burst.beats));
        if (beat.last) {
            ++ports[port].complete_writes;
            overtake_earlier_bursts(burst, port);
            request(burst, port);
        }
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
        Port& state = ports[port];
        const Hostility::Habits& habits = hostility.habits[port];
        const auto allows = [&](ChannelName channel) { return !hostility.stalls(port, channel, cycle); };
        const bool has_data = pins.wvalid[port] || !state.early_data.empty();
        const bool takes_early = habits.takes_data_early && state.early_data.size() < EARLY_BEATS;
        pins.arready[port] = state.reads.size() < habits.outstanding && allows(AR);
        pins.awready[port] = state.writes.size() < habits.outstanding && (has_data || !habits.waits_for_data) && allows(AW);
        pins.wready[port] = (state.complete_writes < state.writes.size() || takes_early) && allows(W);
        if (hostility.erratic) drive_garbage(port);
        if (!pins.rvalid[port] && choose_read(state, cycle) && allows(R)) {
            const Burst& burst = *state.answering;
            pins.rvalid[port] = 1;
            pins.rid[port] = burst.id;
            pins.rdata[port] = burst.data[burst.beats_moved];
            pins.rresp[port] = burst.response;
            pins.rlast[port] = burst.beats_moved + 1 == burst.beats;
        }
        if (!pins.bvalid[port] && !state.writes.empty() && state.writes.front().due <= cycle && allows(B)) {
            pins.bvalid[port] = 1;
            pins.bid[port] = state.writes.front().id;
            pins.bresp[port] = state.writes.front().response;
        }
    }

    // An erratic port interleaves the bursts of different IDs, which AXI leaves in any order.
    bool choose_read(Port& state, uint64_t cycle) {
        if (state.reads.empty()) return false;
        state.answering = state.reads.begin();
        if (hostility.erratic) {
            const uint8_t id = state.answering->id;
            const auto other = std::find_if(state.reads.begin(), state.reads.end(), [&](auto& read) { return read.id != id; });
            if (other != state.reads.end() && other->due <= cycle && hostility.below(2)) state.answering = other;
        }
        return state.answering->due <= cycle;
    }

    // Without its valid, a channel's other lines mean nothing.
    void drive_garbage(int port) {
        const uint64_t bits = hostility.garbage();
        if (!pins.rvalid[port]) {
            pins.rdata[port] = bits;
            pins.rid[port] = bits & 1;
            pins.rlast[port] = bits >> 1 & 1;
            pins.rresp[port] = bits >> 2 & 3;
        }
        if (!pins.bvalid[port]) {
            pins.bid[port] = bits >> 4 & 1;
            pins.bresp[port] = bits >> 5 & 3;
        }
    }

    Burst checked_burst(const AddressBeat& asked, int port, const char* direction, uint64_t cycle) {
        ++requests;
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
        if (asked.address % BEAT_BYTES) refuse("is not aligned to its beats");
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

    void request(Burst& burst, int port) {
        dram.request(burst.address, burst.bytes(), hostility.latency(port), &burst.due);
    }

    uint64_t* word_at(uint32_t address) { return &words[(address - settings.base) / BEAT_BYTES]; }
};
