// The DDR controller's timing: what a burst costs, and when the shared budget has paid for it.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <deque>

constexpr uint64_t NEVER = UINT64_MAX;
constexpr uint32_t PAGE_BYTES = 4096;

class Dram {
public:
    static constexpr uint64_t LATENCY = 30;
    static constexpr uint32_t BLOCK_BYTES = 32;
    static constexpr uint32_t BURST_OVERHEAD = 16;
    static constexpr uint32_t PAGE_MISS = 64;
    static constexpr size_t BURSTS_REMEMBERED = 16;
    static constexpr double LARGEST_CARRY = 256;

    explicit Dram(double bytes_per_cycle) : bytes_per_cycle(bytes_per_cycle) { recent_pages.fill(UINT32_MAX); }

    // Bursts are paid for in order of arrival. `due` then becomes the cycle of the first beat or response.
    void request(uint32_t address, uint32_t bytes, uint64_t extra_latency, uint64_t* due) {
        const uint32_t page = address / PAGE_BYTES;
        const bool open = std::find(recent_pages.begin(), recent_pages.end(), page) != recent_pages.end();
        recent_pages[bursts++ % BURSTS_REMEMBERED] = page;
        const uint32_t blocks = (address + bytes - 1) / BLOCK_BYTES - address / BLOCK_BYTES + 1;
        waiting.push_back({blocks * BLOCK_BYTES + BURST_OVERHEAD + (open ? 0 : PAGE_MISS), extra_latency, due});
    }

    void forget_requests() { waiting.clear(); }

    void step(uint64_t cycle) {
        budget = std::min(budget, LARGEST_CARRY) + bytes_per_cycle;
        while (!waiting.empty() && waiting.front().cost <= budget) {
            const Request& paid = waiting.front();
            budget -= paid.cost;
            *paid.due = cycle + LATENCY + paid.extra_latency;
            waiting.pop_front();
        }
    }

private:
    struct Request {
        uint32_t cost;
        uint64_t extra_latency;
        uint64_t* due;
    };

    const double bytes_per_cycle;
    double budget = 0;
    uint64_t bursts = 0;
    std::array<uint32_t, BURSTS_REMEMBERED> recent_pages;
    std::deque<Request> waiting;
};
