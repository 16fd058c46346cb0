// One AXI burst in flight, and the checks on the channels that start it.
#pragma once

#include <cstdint>
#include <cstdio>
#include <stdexcept>
#include <string>

#include "dram.h"

constexpr uint32_t BEAT_BYTES = 8;
constexpr uint32_t LONGEST_BURST = 16;
constexpr uint8_t OKAY = 0;

struct Violation : std::runtime_error {
    Violation(int port, const std::string& what)
        : std::runtime_error("port m" + std::to_string(port) + ": " + what) {}
};

struct AddressBeat {
    static constexpr uint8_t FULL_WIDTH = 3;
    static constexpr uint8_t INCREMENTING = 1;
    uint32_t address;
    uint8_t id, length, size, kind, cache, protection;

    bool operator==(const AddressBeat& other) const {
        return address == other.address && id == other.id && length == other.length && size == other.size &&
               kind == other.kind && cache == other.cache && protection == other.protection;
    }
};

struct DataBeat {
    uint64_t data;
    uint8_t strobes, last;

    bool operator==(const DataBeat& other) const {
        return data == other.data && strobes == other.strobes && last == other.last;
    }
};

// Watches a channel that the core drives: what it offers must stay until it is taken.
template <typename Beat>
class Channel {
public:
    bool transfers(bool valid, bool ready, const Beat& beat, int port, const char* name) {
        if (waiting && !(valid && beat == offered))
            throw Violation(port, std::string(name) + (valid ? " changed" : " dropped valid") + " before ready");
        waiting = valid && !ready;
        if (waiting) offered = beat;
        return valid && ready;
    }

private:
    bool waiting = false;
    Beat offered{};
};

struct Burst {
    uint32_t address;
    uint32_t beats;
    uint32_t beats_moved = 0;
    uint64_t requested;
    uint64_t due = NEVER;
    uint8_t id;
    uint8_t response = OKAY;
    uint8_t strobes[LONGEST_BURST] = {};
    uint64_t data[LONGEST_BURST] = {};

    uint32_t bytes() const { return beats * BEAT_BYTES; }

    // Copies the bytes that this write sets into `words`, which mirror `count` beats from `start`.
    void write_into(uint64_t* words, uint32_t start, uint32_t count) const {
        const uint64_t end = std::min<uint64_t>(uint64_t{address} + bytes(), uint64_t{start} + count * BEAT_BYTES);
        for (uint64_t at = std::max(address, start); at < end; at += BEAT_BYTES) {
            const uint32_t beat = (at - address) / BEAT_BYTES;
            uint64_t mask = 0;
            for (uint32_t lane = 0; lane < BEAT_BYTES; ++lane)
                if (strobes[beat] >> lane & 1) mask |= uint64_t{0xff} << 8 * lane;
            uint64_t& word = words[(at - start) / BEAT_BYTES];
            word = (word & ~mask) | (data[beat] & mask);
        }
    }
};
