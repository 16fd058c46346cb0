// The core with its clock, its memory, and a host on its AXI-Lite port.
//
// The wrapper registers every input of the core. So between edges the pins show this cycle's outputs and
// inputs, and whatever is then written to an input holds in the next cycle.
#pragma once

#include <memory>

#include "memory.h"

#if VM_TRACE
#include "verilated_vcd_c.h"
#endif

class System {
public:
    static constexpr int HOST_PATIENCE = 1000;
    Vtop pins;
    Memory memory;
    uint64_t cycle = 0;
    uint64_t last_register_write = 0;

    explicit System(const MemorySettings& settings) : memory(pins, settings) {
        pins.host_awvalid = pins.host_wvalid = pins.host_arvalid = 0;
        pins.host_bready = pins.host_rready = 1;
        pins.host_wstrb = 0xf;
        pins.clk = 0;
        pins.eval();
    }

    ~System() { pins.final(); }

#if VM_TRACE
    void record_waveform(const std::string& path, uint64_t first_cycle, uint64_t end_cycle) {
        waveform = std::make_unique<VerilatedVcdC>();
        pins.trace(waveform.get(), 99);
        waveform->open(path.c_str());
        waveform_start = first_cycle;
        waveform_end = end_cycle;
    }
#endif

    void reset(int cycles) {
        memory.reset();
        pins.rst = 1;
        for (int count = 0; count < cycles; ++count) clock();
        pins.rst = 0;
        clock();
        if (memory.busy_port() >= 0) throw Violation(memory.busy_port(), "a valid is high at the end of reset");
    }

    void tick() {
        memory.step(cycle);
        clock();
    }

    void write_register(uint32_t offset, uint32_t value) {
        require_no_answer();
        pins.host_awaddr = offset;
        pins.host_wdata = value;
        pins.host_awvalid = pins.host_wvalid = 1;
        tick();
        for (int waited = 0;; ++waited) {
            if (pins.host_awvalid || pins.host_wvalid) last_register_write = cycle;
            const bool answered = pins.host_bvalid && !pins.host_awvalid && !pins.host_wvalid;
            if (pins.host_awready) pins.host_awvalid = 0;
            if (pins.host_wready) pins.host_wvalid = 0;
            if (answered) return finish_access(pins.host_bresp, offset);
            wait_for_register(waited, offset);
        }
    }

    uint32_t read_register(uint32_t offset) {
        require_no_answer();
        pins.host_araddr = offset;
        pins.host_arvalid = 1;
        tick();
        for (int waited = 0; pins.host_arvalid || !pins.host_rvalid; ++waited) {
            if (pins.host_arready) pins.host_arvalid = 0;
            wait_for_register(waited, offset);
        }
        const uint32_t value = pins.host_rdata;
        finish_access(pins.host_rresp, offset);
        return value;
    }

private:
#if VM_TRACE
    std::unique_ptr<VerilatedVcdC> waveform;
    uint64_t waveform_start = 0, waveform_end = 0;
#endif

    void clock() {
        ++cycle;
        set_clock(1);
        set_clock(0);
    }

    void set_clock(int level) {
        pins.clk = level;
        pins.eval();
#if VM_TRACE
        // One cycle is 10 ns on the waveform's axis, which is in picoseconds.
        if (waveform_start <= cycle && cycle < waveform_end) waveform->dump(cycle * 10000 + (level ? 0 : 5000));
#endif
    }

    void require_no_answer() const {
        if (pins.host_bvalid || pins.host_rvalid) throw std::runtime_error("the registers answer with no request");
    }

    void wait_for_register(int waited, uint32_t offset) {
        if (waited == HOST_PATIENCE) throw std::runtime_error("no answer from register " + std::to_string(offset));
        tick();
    }

    void finish_access(uint8_t response, uint32_t offset) {
        if (response != OKAY) throw std::runtime_error("error response from register " + std::to_string(offset));
        tick();
    }
};
