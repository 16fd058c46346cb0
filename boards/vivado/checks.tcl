# What build.tcl reports and requires of the design that is open.

proc print_utilization {} {
    global settings
    set report [report_utilization -return_string]
    set row "accelc: %-16s %10s %10s %10s"
    puts [format $row "" Vivado estimate chip]
    foreach {column label} {
        dsp "DSPs" bram36 "Block RAM Tile" lut "Slice LUTs" lut_memory "LUT as Memory" ff "Slice Registers"
    } {
        set used [set available "?"]
        # The columns between the first and the last two differ from release to release.
        if {[regexp -line "^\\| *$label\\*? *\\|(.*)\\|" $report -> cells]} {
            set cells [split $cells |]
            set used [string trim [lindex $cells 0]]
            set available [string trim [lindex $cells end-1]]
        }
        puts [format $row $label $used [dict get $settings(estimate) $column] $available]
    }
    puts "accelc: Vivado counts the whole design, and the estimate is of the core alone in Yosys."
}

proc check_timing_met {clock_mhz report} {
    report_timing_summary -file $report

    # Paths with no clock have no slack to be negative.
    set constrained 0
    foreach clock [get_clocks] {
        if {abs([get_property PERIOD $clock] * $clock_mhz / 1000.0 - 1) <= 0.005} {
            set constrained 1
        }
    }
    if {!$constrained} {
        error "no clock of $clock_mhz MHz is constrained, so timing was not checked: see $report"
    }

    set slacks [list \
        setup [get_property SLACK [get_timing_paths -setup]] \
        hold [get_property SLACK [get_timing_paths -hold]] \
        "pulse width" [get_property STATS.TPWS [get_runs impl_1]] \
    ]
    dict for {kind slack} $slacks {
        puts "accelc: $kind slack $slack ns"
        if {![string is double -strict $slack]} {
            error "Vivado gives no $kind slack: see $report"
        }
        if {$slack < 0 && $kind eq "setup"} {
            set lower [expr {int(1000 / (1000.0 / $clock_mhz - $slack))}]
            error "setup slack is $slack ns: see $report, or run again with -tclargs clock_mhz=$lower"
        }
        if {$slack < 0} {
            error "$kind slack is $slack ns: see $report"
        }
    }
}
