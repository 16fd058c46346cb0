// The Verilated core and its DDR behind a CPU cache that nothing keeps coherent, for drivers in other processes.
//
// Arguments: a file that holds the CPU's view of the buffer, and a defect or "none". A request on standard input
// is three words, the first a letter of `serve`, and each gets one word in reply.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <iostream>

#include "system.h"

namespace {

constexpr uint32_t LINE_BYTES = 32;
constexpr uint32_t FIRST_BASE = 0x10000000;

class Board {
public:
    Board(const char* view_path, const std::string& defect) : file(open(view_path, O_RDWR)), defect(defect) {
        power_up(FIRST_BASE);
    }

    uint32_t serve(uint32_t request, uint32_t first, uint32_t second) {
        switch (request) {
            case 'A': return allocate(first, second);
            case 'R': return read(first);
            case 'W': system->write_register(first, defect == "stuck_bit" ? second & ~0x100u : second); return 0;
            case 'F': return defect == "no_flush" ? 0 : synchronize(first, second, view, ddr());
            case 'I': return defect == "no_invalidate" ? 0 : synchronize(first, second, ddr(), view);
            case 'T': return pass_time(first);
        }
        throw std::runtime_error("unknown request");
    }

private:
    const int file;
    const std::string defect;
    std::unique_ptr<System> system;
    uint8_t* view = nullptr;
    // Each line as it was when it last agreed with DDR. One that differs from this is dirty.
    std::vector<uint8_t> clean;

    uint8_t* ddr() { return reinterpret_cast<uint8_t*>(system->memory.words.data()); }

    void power_up(uint32_t base) {
        MemorySettings settings{};
        settings.bytes_per_cycle = BYTES_PER_CYCLE;
        settings.base = base;
        if (defect == "silent_ddr") settings.extra_latency = uint64_t{1} << 60;
        if (defect == "slverr") settings.error_end = UINT32_MAX, settings.error_response = 2;
        system.reset();
        system = std::make_unique<System>(settings);
        system->reset(RESET_CYCLES);
    }

    // DDR starts as garbage, and the cache as other garbage, all of it dirty.
    uint32_t allocate(uint32_t base, uint32_t bytes) {
        power_up(base);
        if (ftruncate(file, bytes)) throw std::runtime_error("cannot size the view");
        view = static_cast<uint8_t*>(mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0));
        std::mt19937_64 random;
        system->memory.words.resize(bytes / sizeof(uint64_t));
        for (uint64_t& word : system->memory.words) word = random();
        clean.assign(ddr(), ddr() + bytes);
        for (uint32_t at = 0; at < bytes; ++at) view[at] = ~clean[at];
        return 0;
    }

    // Whole lines, as the cache moves them.
    uint32_t synchronize(uint32_t offset, uint32_t bytes, const uint8_t* from, uint8_t* to) {
        if (uint64_t{offset} + bytes > clean.size()) throw std::runtime_error("cache maintenance outside the buffer");
        const size_t start = offset / LINE_BYTES * LINE_BYTES;
        const size_t end = std::min<size_t>((offset + bytes + LINE_BYTES - 1) / LINE_BYTES * LINE_BYTES, clean.size());
        std::memcpy(to + start, from + start, end - start);
        std::memcpy(clean.data() + start, from + start, end - start);
        return 0;
    }

    // Dirty lines are evicted at the worst time: after the core's last write.
    uint32_t read(uint32_t offset) {
        const uint32_t value = system->read_register(offset);
        if (offset == REGISTER_STATUS && value & DONE_MASK)
            for (size_t at = 0; at + LINE_BYTES <= clean.size(); at += LINE_BYTES)
                if (std::memcmp(view + at, clean.data() + at, LINE_BYTES)) synchronize(at, LINE_BYTES, view, ddr());
        return value;
    }

    // Returns whether the core is still busy.
    uint32_t pass_time(uint32_t cycles) {
        while (cycles-- && !system->pins.irq) system->tick();
        return (system->read_register(REGISTER_STATUS) & CORE_BUSY_MASK) && defect != "silent_ddr";
    }
};

}  // namespace

int main(int count, char** values) {
    Verilated::commandArgs(count, values);
    try {
        Board board(values[1], values[2]);
        for (uint32_t request[3]; std::fread(request, sizeof request, 1, stdin);) {
            const uint32_t reply = board.serve(request[0], request[1], request[2]);
            std::fwrite(&reply, sizeof reply, 1, stdout);
            std::fflush(stdout);
        }
    } catch (const std::runtime_error& violation) {
        std::cerr << "the simulated board stopped: " << violation.what() << "\n";
        return 1;
    }
}
