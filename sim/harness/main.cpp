// Runs frames as a host would. Settings are NAME=VALUE arguments; results are "NAME VALUE" lines.
// In the working folder it reads image.bin, and writes result.bin and trace.bin.

#include <fstream>
#include <iostream>
#include <map>

#include "system.h"

namespace {

constexpr uint64_t PROGRESS_INTERVAL = 1 << 14;
constexpr int DRAIN_PATIENCE = 100000;

class Arguments {
public:
    Arguments(int count, char** values) {
        for (int index = 1; index < count; ++index) {
            const std::string argument = values[index];
            const size_t split = argument.find('=');
            if (split != std::string::npos) text[argument.substr(0, split)] = argument.substr(split + 1);
        }
    }
    uint64_t integer(const char* name) const { return std::stoull(text.at(name)); }
    double real(const char* name) const { return std::stod(text.at(name)); }

    std::map<std::string, std::string> text;
};

// A row for each cycle in which an instruction starts or completes, with totals over the cycles before it.
class Trace {
public:
    void observe(const System& system, uint64_t cycle) {
        const Vtop& pins = system.pins;
        if (pins.trace_issue || pins.trace_retire) {
            const Memory& memory = system.memory;
            rows.insert(rows.end(), {cycle, pins.trace_issue, pins.trace_retire, memory.read_bytes, memory.written_bytes});
            rows.insert(rows.end(), totals, totals + ACTIVITY_BITS);
        }
        for (int bit = 0; bit < ACTIVITY_BITS; ++bit) totals[bit] += pins.trace_activity >> bit & 1;
    }

    std::vector<uint64_t> rows;

private:
    uint64_t totals[ACTIVITY_BITS] = {};
};

std::vector<uint64_t> load(const char* path) {
    std::ifstream file(path, std::ios::binary | std::ios::ate);
    file.exceptions(std::ios::failbit);
    std::vector<uint64_t> words(file.tellg() / sizeof(uint64_t));
    file.seekg(0).read(reinterpret_cast<char*>(words.data()), words.size() * sizeof(uint64_t));
    return words;
}

void save(const char* path, const std::vector<uint64_t>& words) {
    std::ofstream file(path, std::ios::binary);
    file.exceptions(std::ios::failbit | std::ios::badbit);
    file.write(reinterpret_cast<const char*>(words.data()), words.size() * sizeof(uint64_t)).flush();
}

// Returns how the frame ended.
const char* wait_for_interrupt(System& system, const Arguments& arguments, Trace* trace) {
    const uint64_t start = system.last_register_write;
    const uint64_t limit = arguments.integer("cycle_limit"), patience = arguments.integer("idle_limit");
    const Vtop& pins = system.pins;
    uint64_t last_movement = 0, bytes_moved = 0;
    while (!pins.irq) {
        const uint64_t cycle = system.cycle - start;
        const uint64_t bytes = system.memory.read_bytes + system.memory.written_bytes;
        if (bytes != bytes_moved || pins.trace_issue || pins.trace_retire || (pins.trace_activity & BUSY_MASK))
            last_movement = cycle;
        bytes_moved = bytes;
        if (cycle >= limit) return "late";
        if (cycle - last_movement >= patience) return "stuck";
        if (cycle % PROGRESS_INTERVAL == 0) std::cout << "progress " << cycle << std::endl;
        if (trace) trace->observe(system, cycle);
        system.tick();
    }
    return "done";
}

void require_orderly_end(System& system) {
    for (int waited = 0; system.memory.busy_port() >= 0; ++waited) {
        if (waited == DRAIN_PATIENCE) throw Violation(system.memory.busy_port(), "a burst is left unfinished after done");
        system.tick();
    }
    system.write_register(REGISTER_CONTROL, CONTROL_ACKNOWLEDGE);
    system.read_register(REGISTER_STATUS);
    if (system.pins.irq) throw std::runtime_error("the interrupt stays high after it is acknowledged");
}

bool run_frame(System& system, const Arguments& arguments) {
    system.memory.words = load("image.bin");
    system.memory.read_bytes = system.memory.written_bytes = 0;
    system.write_register(REGISTER_BASE, arguments.integer("base"));
    system.write_register(REGISTER_SIZE, system.memory.words.size() * BEAT_BYTES);
    system.write_register(REGISTER_CYCLE_LIMIT, std::min<uint64_t>(arguments.integer("cycle_limit"), UINT32_MAX));
    system.write_register(REGISTER_INTERRUPT_ENABLE, 1);
    system.write_register(REGISTER_CONTROL, CONTROL_START);
    const uint64_t start = system.last_register_write;

    Trace trace;
    const std::string ending = wait_for_interrupt(system, arguments, arguments.integer("trace") ? &trace : nullptr);
    std::cout << "ending " << ending << "\ncycles " << system.cycle - start << "\n";
    const int writing_port = system.memory.writing_port();
    for (const uint32_t offset : REPORTED_REGISTERS) {
        const uint32_t value = system.read_register(offset);
        std::cout << "register_" << offset << " " << value << "\n";
    }
    const bool succeeded = ending == "done" && !(system.read_register(REGISTER_STATUS) & FAULT_MASK);
    if (succeeded) {
        if (writing_port >= 0) throw Violation(writing_port, "done came before the last write's response");
        require_orderly_end(system);
    }
    std::cout << "read_bytes " << system.memory.read_bytes << "\nwritten_bytes " << system.memory.written_bytes << "\n";
    save("result.bin", system.memory.words);
    save("trace.bin", trace.rows);
    return succeeded;
}

}  // namespace

int main(int count, char** values) {
    Verilated::commandArgs(count, values);
    Verilated::traceEverOn(VM_TRACE);
    const Arguments arguments(count, values);
    System system({
        arguments.real("bytes_per_cycle"),
        uint32_t(arguments.integer("base")),
        arguments.integer("seed"),
        arguments.real("stall_share"),
        arguments.integer("extra_latency"),
        arguments.integer("error_start"),
        arguments.integer("error_end"),
        uint8_t(arguments.integer("error_response")),
    });
#if VM_TRACE
    system.record_waveform(arguments.text.at("waveform"), arguments.integer("waveform_start"), arguments.integer("waveform_end"));
#endif
    try {
        system.reset(arguments.integer("reset_cycles"));
        for (uint64_t frame = 0; frame < arguments.integer("frames") && run_frame(system, arguments); ++frame) {}
    } catch (const std::ios::failure& failure) {
        std::cout << "cannot use the scratch folder: " << failure.what() << "\n";
        return 1;
    } catch (const std::runtime_error& violation) {
        std::cout << "violation " << violation.what() << " (cycle " << system.cycle << " after power-up)\n";
    }
    return 0;
}
