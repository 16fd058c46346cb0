// Runs frames as a host would. Settings are NAME=VALUE arguments; results are "NAME VALUE" lines.
// In the working folder it reads image.bin, and upset.bin for a frame that comes first. It
// writes result.bin and trace.bin.

#include <fstream>
#include <iostream>
#include <map>

#include "system.h"

#if VM_COVERAGE
#include "verilated_cov.h"
#endif

namespace {

constexpr uint64_t PROGRESS_INTERVAL = 1 << 14;
constexpr int SHORTEST_RESET = 16;
constexpr uint64_t MEDDLING_INTERVAL = 37;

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

// One frame. Its files, its own arguments and its results have names that start with `prefix`.
class Frame {
public:
    Frame(System& system, const Arguments& arguments, std::string prefix)
        : system(system), memory(system.memory), arguments(arguments), prefix(std::move(prefix)) {}

    // Returns whether another frame can follow.
    bool run(const char* image) {
        start(image);
        const std::string ending = wait_for_interrupt();
        report("ending") << ending << "\n";
        report("cycles") << system.cycle - started << "\n";
        if (ending == "reset") system.reset(SHORTEST_RESET);
        const bool over = ending == "done" || ending == "reset";
        if (over && memory.busy_port() >= 0) throw Violation(memory.busy_port(), "done came before the last response");

        // The frame after an upset starts as soon as a host could start it, with no acknowledgement.
        const uint64_t requests = memory.requests;
        for (const uint32_t offset : REPORTED_REGISTERS)
            if (prefix.empty() || offset == REGISTER_STATUS) {
                const uint32_t value = system.read_register(offset);
                report("register_" + std::to_string(offset)) << value << "\n";
            }
        if (over && prefix.empty()) acknowledge();
        if (over && (memory.requests != requests || memory.busy_port() >= 0))
            throw std::runtime_error("a burst starts after done");
        report("read_bytes") << memory.read_bytes << "\n";
        report("written_bytes") << memory.written_bytes << "\n";
        save("result.bin", memory.words);
        save("trace.bin", trace.rows);
        return over;
    }

private:
    System& system;
    Memory& memory;
    const Arguments& arguments;
    const std::string prefix;
    Trace trace;
    uint64_t started = 0;

    uint64_t setting(const char* name) const { return arguments.integer((prefix + name).c_str()); }
    std::ostream& report(const std::string& name) const { return std::cout << prefix << name << " "; }

    void start(const char* image) {
        memory.words = load(image);
        memory.read_bytes = memory.written_bytes = 0;
        memory.answer_with_errors(setting("error_start"), setting("error_end"), setting("error_response"));
        system.write_register(REGISTER_BASE, arguments.integer("base"));
        system.write_register(REGISTER_SIZE, memory.words.size() * BEAT_BYTES);
        system.write_register(REGISTER_CYCLE_LIMIT, std::min<uint64_t>(setting("cycle_limit"), UINT32_MAX));
        system.write_register(REGISTER_INTERRUPT_ENABLE, 1);
        system.write_register(REGISTER_CONTROL, CONTROL_START);
        started = system.last_register_write;
        // The interrupt of a frame that was not acknowledged takes a cycle more to fall.
        if (system.pins.irq) system.tick();
    }

    // Returns how the frame ended. That of an upset is left to the core's own watchdog.
    const char* wait_for_interrupt() {
        const uint64_t patience = arguments.integer("idle_limit"), reset_at = setting("reset_at");
        const uint64_t limit = setting("cycle_limit") + (prefix.empty() ? 0 : patience);
        const bool tracing = arguments.integer("trace"), meddling = arguments.integer("meddling");
        const Vtop& pins = system.pins;
        uint64_t last_movement = 0, bytes_moved = 0;
        while (!pins.irq) {
            const uint64_t cycle = system.cycle - started, requests = memory.requests;
            const uint64_t bytes = memory.read_bytes + memory.written_bytes;
            if (bytes != bytes_moved || pins.trace_issue || pins.trace_retire || (pins.trace_activity & BUSY_MASK))
                last_movement = cycle;
            bytes_moved = bytes;
            if (cycle >= reset_at) return "reset";
            if (cycle >= limit) return "late";
            if (cycle - last_movement >= patience && prefix.empty()) return "stuck";
            if (cycle % PROGRESS_INTERVAL == 0) std::cout << "progress " << cycle << std::endl;
            if (tracing) trace.observe(system, cycle);
            system.tick();
            if (meddling && memory.requests != requests && requests % MEDDLING_INTERVAL == 0) meddle();
        }
        return "done";
    }

    // These take less time than the burst that has just started, so the core is busy throughout.
    void meddle() {
        system.write_register(REGISTER_CONTROL, CONTROL_START);
        system.write_register(REGISTER_BASE, 0);
        system.write_register(REGISTER_SIZE, 16);
    }

    void acknowledge() {
        system.write_register(REGISTER_CONTROL, CONTROL_ACKNOWLEDGE);
        system.read_register(REGISTER_STATUS);
        if (system.pins.irq) throw std::runtime_error("the interrupt stays high after it is acknowledged");
    }
};

void run_frames(System& system, const Arguments& arguments) {
    system.reset(arguments.integer("reset_cycles"));
#if VM_COVERAGE
    // Until reset has done its work, the random state takes branches that no program does.
    Verilated::defaultContextp()->coveragep()->zero();
#endif
    bool going = !arguments.text.count("upset_cycle_limit") || Frame(system, arguments, "upset_").run("upset.bin");
    for (uint64_t frame = 0; going && frame < arguments.integer("frames"); ++frame)
        going = Frame(system, arguments, "").run("image.bin");
#if VM_COVERAGE
    Verilated::defaultContextp()->coveragep()->write(arguments.text.at("coverage").c_str());
#endif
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
        arguments.integer("erratic") != 0,
    });
#if VM_TRACE
    system.record_waveform(arguments.text.at("waveform"), arguments.integer("waveform_start"), arguments.integer("waveform_end"));
#endif
    try {
        run_frames(system, arguments);
    } catch (const std::ios::failure& failure) {
        std::cout << "cannot use the scratch folder: " << failure.what() << "\n";
        return 1;
    } catch (const std::runtime_error& violation) {
        std::cout << "violation " << violation.what() << " (cycle " << system.cycle << " after power-up)\n";
    }
    return 0;
}
