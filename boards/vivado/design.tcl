# The block design: the processing system, the core, and the clock, reset and interrupt between them.

# The processing system divides this by whole numbers, so it gives 125 or 142.9 MHz but not 150.
set IO_PLL_MHZ 1000
set MMCM_INPUT_MHZ 100

proc add_ip {kind name properties} {
    set cell [create_bd_cell -type ip -vlnv xilinx.com:ip:$kind $name]
    if {[llength $properties]} {
        set_property -dict $properties $cell
    }
    return $cell
}

proc connect_pins {source args} {
    foreach target $args {
        connect_bd_net [get_bd_pins $source] [get_bd_pins $target]
    }
}

proc connect_buses {master slave} {
    connect_bd_intf_net [get_bd_intf_pins $master] [get_bd_intf_pins $slave]
}

proc require_frequency {what found_mhz wanted_mhz} {
    if {abs($found_mhz - $wanted_mhz) > 0.005 * $wanted_mhz} {
        error "$what is $found_mhz MHz instead of $wanted_mhz: give another clock_mhz, or check the board's crystal"
    }
}

proc add_processing_system {fabric_mhz} {
    global settings
    set ps7 [add_ip processing_system7:5.5 ps7 {}]
    apply_bd_automation -rule xilinx.com:bd_rule:processing_system7 \
        -config {make_external "FIXED_IO, DDR" apply_board_preset "0" Master "Disable" Slave "Disable"} $ps7
    set properties [dict merge $settings(ps7) [list \
        CONFIG.PCW_EN_CLK0_PORT 1 \
        CONFIG.PCW_EN_RST0_PORT 1 \
        CONFIG.PCW_FCLK0_PERIPHERAL_CLKSRC "IO PLL" \
        CONFIG.PCW_FPGA0_PERIPHERAL_FREQMHZ $fabric_mhz \
        CONFIG.PCW_USE_M_AXI_GP0 1 \
        CONFIG.PCW_USE_FABRIC_INTERRUPT 1 \
        CONFIG.PCW_IRQ_F2P_INTR 1 \
    ]]
    foreach port {0 1 2 3} {
        dict set properties CONFIG.PCW_USE_S_AXI_HP$port [expr {$port in $settings(ports)}]
    }
    foreach port $settings(ports) {
        dict set properties CONFIG.PCW_S_AXI_HP${port}_DATA_WIDTH 64
    }
    set_property -dict $properties $ps7
    require_frequency "FCLK_CLK0" [get_property CONFIG.PCW_ACT_FPGA0_PERIPHERAL_FREQMHZ $ps7] $fabric_mhz
}

# Returns the pin of the core's clock.
proc add_mmcm {clock_mhz} {
    add_ip clk_wiz:6.0 mmcm [list \
        CONFIG.PRIMITIVE MMCM \
        CONFIG.PRIM_SOURCE No_buffer \
        CONFIG.CLKOUT1_REQUESTED_OUT_FREQ $clock_mhz \
        CONFIG.RESET_TYPE ACTIVE_LOW \
        CONFIG.RESET_PORT resetn \
    ]
    connect_pins ps7/FCLK_CLK0 mmcm/clk_in1
    connect_pins ps7/FCLK_RESET0_N mmcm/resetn
    connect_pins mmcm/locked resets/dcm_locked
    return mmcm/clk_out1
}

proc make_design {clock_mhz} {
    global settings IO_PLL_MHZ MMCM_INPUT_MHZ
    create_bd_design accelc
    set needs_mmcm [expr {$IO_PLL_MHZ % $clock_mhz != 0}]
    add_processing_system [expr {$needs_mmcm ? $MMCM_INPUT_MHZ : $clock_mhz}]
    add_ip proc_sys_reset:5.0 resets {}
    add_ip axi_protocol_converter:2.1 control {CONFIG.SI_PROTOCOL AXI3 CONFIG.MI_PROTOCOL AXI4LITE}
    create_bd_cell -type module -reference accelc_top core
    set clock [expr {$needs_mmcm ? [add_mmcm $clock_mhz] : "ps7/FCLK_CLK0"}]

    connect_pins $clock core/aclk control/aclk resets/slowest_sync_clk ps7/M_AXI_GP0_ACLK
    connect_pins ps7/FCLK_RESET0_N resets/ext_reset_in
    connect_pins resets/peripheral_aresetn core/aresetn control/aresetn
    connect_pins core/irq ps7/IRQ_F2P
    connect_buses ps7/M_AXI_GP0 control/S_AXI
    connect_buses control/M_AXI core/s_axi
    assign_bd_address -offset $settings(register_base) -range $settings(register_bytes) \
        -target_address_space [get_bd_addr_spaces ps7/Data] [get_bd_addr_segs core/s_axi/reg0]
    foreach port $settings(ports) {
        connect_pins $clock ps7/S_AXI_HP${port}_ACLK
        connect_buses core/m${port}_axi ps7/S_AXI_HP$port
        assign_bd_address -offset 0x00000000 -range $settings(ddr_bytes) \
            -target_address_space [get_bd_addr_spaces core/m${port}_axi] \
            [get_bd_addr_segs ps7/S_AXI_HP$port/HP${port}_DDR_LOWOCM]
    }
    validate_bd_design
    require_frequency "the core's clock" [expr {[get_property CONFIG.FREQ_HZ [get_bd_pins $clock]] / 1e6}] $clock_mhz
    save_bd_design
}
