# The part of Vivado that vivado_stub.tcl knows. Each group names its sources. "Public scripts" are Vivado scripts
# on GitHub, some written by Vivado's write_bd_tcl; they show that a name is in use, not how Vivado treats it.

# Flags, options that take a value, and how many other arguments there may be.
#   UG835: assign_bd_address, launch_runs, open_run, wait_on_run, write_hw_platform. As a C# binding quotes it:
#     add_files, create_bd_cell, create_project, get_clocks, get_timing_paths, make_wrapper.
#   Xilinx/PYNQ, boards/Pynq-Z2 (base/build_bitstream.tcl, pynqz2.tcl): create_bd_design, current_fileset, get_files,
#     get_property, get_runs, set_property, update_compile_order, make_wrapper -files, and where the results lie.
#   Public scripts: the rest, and write_hw_platform -file.
array set COMMANDS {
    add_files {-norecurse -fileset 1}
    apply_bd_automation {{} {-rule -config} 1}
    assign_bd_address {-force {-offset -range -target_address_space} 1}
    connect_bd_intf_net {{} {} 2}
    connect_bd_net {{} {} 2}
    create_bd_cell {{} {-type -vlnv -reference} 1}
    create_bd_design {{} {} 1}
    create_project {{} -part 2}
    current_design {{} {} 0}
    current_fileset {{} {} 0}
    generate_target {{} {} 2}
    get_bd_addr_segs {{} {} 1}
    get_bd_addr_spaces {{} {} 1}
    get_bd_intf_pins {{} {} 1}
    get_bd_pins {{} {} 1}
    get_clocks {{} {} 0}
    get_files {{} {} 1}
    get_property {{} {} 2}
    get_runs {{} {} 1}
    get_timing_paths {{-setup -hold} {} 0}
    launch_runs {{} {-to_step -jobs} 1}
    make_wrapper {-top -files 0}
    open_run {{} {} 1}
    report_timing_summary {{} -file 0}
    report_utilization {-return_string {} 0}
    save_bd_design {{} {} 0}
    set_property {{} -dict {1 3}}
    update_compile_order {{} -fileset 0}
    validate_bd_design {{} {} 0}
    wait_on_run {{} {} 1}
    write_hw_platform {{-fixed -include_bit -force} -file 0}
}

# What the processing system's automation is told, as in public scripts.
set AUTOMATION {make_external "FIXED_IO, DDR" apply_board_preset 0 Master Disable Slave Disable}

# Each with a pattern for its values. MIO_n and HPn stand for any number.
#   PCW_*: boards/TUL/pynq-z2/A.0/preset.xml in Xilinx/XilinxBoardStore, and ps_config.tcl in
#     alinxalinx/AX7Z020B_2023.1.
#   PROGRESS: UG835. USED_IN_SYNTHESIS: UG903. BITSTREAM.GENERAL.COMPRESS: UG893. TOP: Xilinx/PYNQ.
#   Public scripts: the rest.
set NUMBER {-?[0-9.]+}
array set PROPERTIES [list \
    clock {PERIOD {}} \
    design {BITSTREAM.GENERAL.COMPRESS TRUE|FALSE} \
    file {USED_IN_SYNTHESIS true|false} \
    fileset {TOP {\w+}} \
    path {SLACK {}} \
    pin {CONFIG.FREQ_HZ {}} \
    run {PROGRESS {} STATS.TPWS {} STRATEGY Performance_Explore|Performance_ExplorePostRoutePhysOpt} \
    axi_protocol_converter {CONFIG.SI_PROTOCOL AXI3 CONFIG.MI_PROTOCOL AXI4LITE} \
    clk_wiz [list CONFIG.CLKOUT1_REQUESTED_OUT_FREQ $NUMBER CONFIG.PRIMITIVE MMCM|PLL \
        CONFIG.PRIM_SOURCE No_buffer|Global_buffer CONFIG.RESET_PORT resetn CONFIG.RESET_TYPE ACTIVE_LOW] \
]
foreach {pattern names} [list \
    {0|1} {
        EN_CLK0_PORT EN_RST0_PORT USE_M_AXI_GP0 USE_S_AXI_HPn USE_FABRIC_INTERRUPT IRQ_F2P_INTR
        QSPI_PERIPHERAL_ENABLE QSPI_GRP_SINGLE_SS_ENABLE QSPI_GRP_FBCLK_ENABLE ENET0_PERIPHERAL_ENABLE
        ENET0_GRP_MDIO_ENABLE ENET_RESET_ENABLE ENET0_RESET_ENABLE USB0_PERIPHERAL_ENABLE USB_RESET_ENABLE
        USB0_RESET_ENABLE SD0_PERIPHERAL_ENABLE SD0_GRP_CD_ENABLE UART0_PERIPHERAL_ENABLE UART1_PERIPHERAL_ENABLE
        I2C0_PERIPHERAL_ENABLE GPIO_MIO_GPIO_ENABLE
        UIPARAM_DDR_TRAIN_WRITE_LEVEL UIPARAM_DDR_TRAIN_READ_GATE UIPARAM_DDR_TRAIN_DATA_EYE
    } \
    $NUMBER {
        CRYSTAL_PERIPHERAL_FREQMHZ APU_PERIPHERAL_FREQMHZ SDIO_PERIPHERAL_FREQMHZ FPGA0_PERIPHERAL_FREQMHZ
        ACT_FPGA0_PERIPHERAL_FREQMHZ UIPARAM_DDR_FREQ_MHZ UIPARAM_DDR_BOARD_DELAY0 UIPARAM_DDR_BOARD_DELAY1
        UIPARAM_DDR_DQS_TO_CLK_DELAY_0 UIPARAM_DDR_DQS_TO_CLK_DELAY_1
    } \
    {MIO( \d+( \.\. \d+)?)?} {
        QSPI_QSPI_IO QSPI_GRP_FBCLK_IO ENET0_ENET0_IO ENET0_GRP_MDIO_IO ENET0_RESET_IO USB0_USB0_IO USB0_RESET_IO
        SD0_SD0_IO SD0_GRP_CD_IO UART0_UART0_IO UART1_UART1_IO I2C0_I2C0_IO GPIO_MIO_GPIO_IO
    } \
    {LVCMOS (1\.8|3\.3)V|HSTL 1\.8V} {PRESET_BANK0_VOLTAGE PRESET_BANK1_VOLTAGE MIO_n_IOTYPE} \
    slow|fast MIO_n_SLEW \
    {Share reset pin} {ENET_RESET_SELECT USB_RESET_SELECT} \
    {IO PLL} FCLK0_PERIPHERAL_CLKSRC \
    32|64 S_AXI_HPn_DATA_WIDTH \
    {(16|32) Bit} UIPARAM_DDR_BUS_WIDTH \
    .+ UIPARAM_DDR_PARTNO \
    {0x[0-3][0-9A-F]{7}} DDR_RAM_HIGHADDR \
] {
    foreach name $names {dict set PROPERTIES(processing_system7) CONFIG.PCW_$name $pattern}
}

# A bus has a role, a protocol and a clock pin. The processing system's pins are those of a wrapper that Vivado
# generated for it. The other pins, the versions and the address segments are from public scripts.
array set CELLS {
    xilinx.com:ip:processing_system7:5.5 {
        pins {
            FCLK_CLK0 out FCLK_RESET0_N out IRQ_F2P in M_AXI_GP0_ACLK in
            S_AXI_HP0_ACLK in S_AXI_HP1_ACLK in S_AXI_HP2_ACLK in S_AXI_HP3_ACLK in
        }
        buses {
            M_AXI_GP0 {master AXI3 M_AXI_GP0_ACLK}
            S_AXI_HP0 {slave AXI3 S_AXI_HP0_ACLK} S_AXI_HP1 {slave AXI3 S_AXI_HP1_ACLK}
            S_AXI_HP2 {slave AXI3 S_AXI_HP2_ACLK} S_AXI_HP3 {slave AXI3 S_AXI_HP3_ACLK}
        }
    }
    xilinx.com:ip:proc_sys_reset:5.0 {
        pins {slowest_sync_clk in ext_reset_in in dcm_locked in peripheral_aresetn out} buses {}
    }
    xilinx.com:ip:clk_wiz:6.0 {pins {clk_in1 in resetn in clk_out1 out locked out} buses {}}
    xilinx.com:ip:axi_protocol_converter:2.1 {
        pins {aclk in aresetn in} buses {S_AXI {slave AXI3 aclk} M_AXI {master AXI4LITE aclk}}
    }
}
set OPTIONAL_PINS dcm_locked

# The property that a pin or a bus exists by, and its value.
set SWITCHES {
    FCLK_CLK0 {CONFIG.PCW_EN_CLK0_PORT 1} FCLK_RESET0_N {CONFIG.PCW_EN_RST0_PORT 1}
    IRQ_F2P {CONFIG.PCW_IRQ_F2P_INTR 1} M_AXI_GP0 {CONFIG.PCW_USE_M_AXI_GP0 1} resetn {CONFIG.RESET_TYPE ACTIVE_LOW}
}
foreach port {0 1 2 3} {
    foreach suffix {"" _ACLK} {dict set SWITCHES S_AXI_HP$port$suffix [list CONFIG.PCW_USE_S_AXI_HP$port 1]}
}

# With the parameters that each may have: UG994 for the clock, and copies of Vivado's language templates for the rest.
set INTERFACES {
    xilinx.com:signal:clock:1.0 {ASSOCIATED_BUSIF ASSOCIATED_RESET}
    xilinx.com:signal:reset:1.0 POLARITY
    xilinx.com:signal:interrupt:1.0 SENSITIVITY
    xilinx.com:interface:aximm:1.0 {
        PROTOCOL DATA_WIDTH ADDR_WIDTH ID_WIDTH MAX_BURST_LENGTH NUM_READ_OUTSTANDING NUM_WRITE_OUTSTANDING
        SUPPORTS_NARROW_BURST
    }
}

# Who drives each signal, and its width: those of a 64-bit HP port in that wrapper, and of 4 KiB of registers.
foreach {protocol driver widths} {
    AXI3 master {
        ARVALID 1 ARID 6 ARADDR 32 ARLEN 4 ARSIZE 3 ARBURST 2 ARLOCK 2 ARCACHE 4 ARPROT 3 ARQOS 4 RREADY 1
        AWVALID 1 AWID 6 AWADDR 32 AWLEN 4 AWSIZE 3 AWBURST 2 AWLOCK 2 AWCACHE 4 AWPROT 3 AWQOS 4 BREADY 1
        WVALID 1 WID 6 WDATA 64 WSTRB 8 WLAST 1
    }
    AXI3 slave {ARREADY 1 AWREADY 1 WREADY 1 RVALID 1 RID 6 RDATA 64 RRESP 2 RLAST 1 BVALID 1 BID 6 BRESP 2}
    AXI4LITE master {ARVALID 1 ARADDR 12 RREADY 1 AWVALID 1 AWADDR 12 WVALID 1 WDATA 32 WSTRB 4 BREADY 1}
    AXI4LITE slave {ARREADY 1 AWREADY 1 WREADY 1 RVALID 1 RDATA 32 RRESP 2 BVALID 1 BRESP 2}
} {
    foreach {signal width} $widths {dict set SIGNALS($protocol) $signal [list $driver $width]}
}

# The shape of published 7-series reports, with figures that stand for nothing.
set UTILIZATION {
|          Site Type         |  Used | Fixed | Prohibited | Available | Util% |
| Slice LUTs*                | 11111 |     0 |          0 |     53200 | 20.89 |
|   LUT as Logic             |  8889 |     0 |          0 |     53200 | 16.71 |
|   LUT as Memory            |  2222 |     0 |          0 |     17400 | 12.77 |
| Slice Registers            | 33333 |     0 |          0 |    106400 | 31.33 |
| Block RAM Tile             |  44.5 |     0 |          0 |       140 | 31.79 |
| DSPs                       |    55 |     0 |          0 |       220 | 25.00 |
}
