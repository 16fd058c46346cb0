// The random choices of a memory that is harsher than the fixed model. All of them are legal in AXI.
#pragma once

#include <algorithm>
#include <cstdint>
#include <random>

#include "interface.h"

enum ChannelName { AR, AW, W, R, B, CHANNELS };

class Hostility {
public:
    static constexpr size_t OUTSTANDING = 8;
    static constexpr uint64_t LONGEST_SPELL = 150;

    // What one port is like, for a whole run.
    struct Habits {
        size_t outstanding = OUTSTANDING;
        bool takes_data_early = false;
        bool waits_for_data = false;
    } habits[PORTS];

    Hostility(uint64_t seed, double stall_share, uint64_t extra_latency, bool erratic)
        : erratic(erratic), stall_share(stall_share), extra_latency(extra_latency), random(seed) {
        for (Habits& port : habits) {
            if (!erratic) break;
            constexpr size_t DEPTHS[] = {1, 3, OUTSTANDING, OUTSTANDING, 48};
            port.outstanding = DEPTHS[below(std::size(DEPTHS))];
            port.takes_data_early = below(2);
            port.waits_for_data = below(3) == 0;
        }
    }

    const bool erratic;

    bool stalls(int port, ChannelName channel, uint64_t cycle) {
        uint64_t& end = spell_ends[port][channel];
        if (erratic && cycle >= end && below(4 * LONGEST_SPELL) == 0) end = cycle + below(LONGEST_SPELL);
        return cycle < end || (stall_share > 0 && (random() >> 11) * 0x1p-53 < stall_share);
    }

    // An erratic port is slow for some bursts on end, so that the others get far ahead of it.
    uint64_t latency(int port) {
        if (erratic && below(8) == 0) prompt[port] = below(3);
        return extra_latency && !prompt[port] ? below(extra_latency + 1) : 0;
    }

    uint64_t below(uint64_t limit) { return random() % limit; }
    uint64_t garbage() { return random(); }

private:
    const double stall_share;
    const uint64_t extra_latency;
    std::mt19937_64 random;
    uint64_t spell_ends[PORTS][CHANNELS] = {};
    bool prompt[PORTS] = {};
};
