# Stands in for Vivado: tclsh vivado_stub.tcl SCRIPT ARGUMENT...
#
# It refuses any command, option, property or pin that vivado_catalog.tcl lacks, and a design that is not fully
# connected. It prints the design as "stub:" lines. Variables named STUB_* set how the runs end.

source [file join [file dirname [info script]] vivado_catalog.tcl]

proc setting {name default} {
    expr {[info exists ::env(STUB_$name)] ? $::env(STUB_$name) : $default}
}

proc require {condition message} {
    if {![uplevel 1 [list expr $condition]]} {error "stub: $message"}
}

proc slurp {path} {
    set file [open $path]
    return [read $file][close $file]
}

proc touch {path} {
    file mkdir [file dirname $path]
    close [open $path w]
}

# The body gets the options in `o`, and the other arguments in `rest`.
proc command {name body} {
    proc $name {args} "lassign \[parse $name \$args\] o rest; global design; $body"
}

proc parse {name arguments} {
    lassign $::COMMANDS($name) flags valued count
    set options [set rest {}]
    while {[llength $arguments]} {
        set arguments [lassign $arguments word]
        if {$word in $flags} {
            dict set options $word 1
        } elseif {$word in $valued} {
            set arguments [lassign $arguments value]
            dict set options $word $value
        } else {
            require {![regexp {^-[a-z]} $word]} "$name has no option $word"
            lappend rest $word
        }
    }
    require {[llength $rest] in $count} "$name got the arguments $rest"
    list $options $rest
}

set design {files {} cells {} nets {} buses {} addresses {} properties {} runs {}}

# Projects

command create_project {
    lassign $rest name folder
    require {[regexp {^[-\w./:]+$} $folder] && ![file exists $folder]} "no project can be made in $folder"
    dict set design project $folder/$name
    puts "stub: part [dict get $o -part]"
}
command add_files {
    foreach path [lindex $rest 0] {
        require {[file isfile $path]} "there is no file $path"
        dict set design files [file tail $path] $path
    }
}
command get_files {
    require {[dict exists $design files [lindex $rest 0]]} "the project has no $rest"
    return file:[lindex $rest 0]
}
command current_fileset {return fileset:sources_1}
command current_design {return design:routed}
command update_compile_order {}
command generate_target {
    require {[dict exists $design saved]} "the block design is not saved"
    touch [dict get $design project].[setting GENERATED gen]/sources_1/bd/accelc/hw_handoff/accelc.hwh
}
command make_wrapper {
    touch [set path [dict get $design project].gen/[dict get $design name]_wrapper.v]
    return $path
}

# Properties

proc kind_of {object} {
    lassign [split $object :] class name
    expr {$class eq "cell" ? [dict get $::design cells $name kind] : $class}
}

proc check_property {object name} {
    set known $::PROPERTIES([kind_of $object])
    require {[dict exists $known [set general [regsub {(MIO_|HP)\d+} $name {\1n}]]]} "$object has no property $name"
    dict get $known $general
}

command set_property {
    set object [lindex $rest end]
    dict for {name value} [expr {[dict exists $o -dict] ? [dict get $o -dict] : [lrange $rest 0 1]}] {
        require {[regexp "^([check_property $object $name])$" $value]} "$name cannot be $value"
        dict set design properties $object $name $value
        puts "stub: $object $name $value"
    }
}

proc property {object name {default ""}} {
    expr {[dict exists $::design properties $object $name] ? [dict get $::design properties $object $name] : $default}
}

proc fabric_mhz {} {
    set pll [setting IO_PLL 1000.0]
    expr {$pll / round($pll / [property cell:ps7 CONFIG.PCW_FPGA0_PERIPHERAL_FREQMHZ])}
}

proc pin_mhz {pin} {
    set cell cell:[lindex [split $pin /] 0]
    expr {[string match */clk_out1 $pin] ? [property $cell CONFIG.CLKOUT1_REQUESTED_OUT_FREQ] : [fabric_mhz]}
}

command get_property {
    lassign $rest name object
    check_property $object $name
    set own [lindex [split $object :] 1]
    switch $name {
        CONFIG.PCW_ACT_FPGA0_PERIPHERAL_FREQMHZ {fabric_mhz}
        CONFIG.FREQ_HZ {expr {round(1e6 * [pin_mhz $own])}}
        PERIOD {format %.3f [expr {1000.0 / $own}]}
        PROGRESS {expr {$own in [dict get $design runs] && $own ne [setting FAILING ""] ? "100%" : "40%"}}
        SLACK {setting [string toupper $own] 0.125}
        STATS.TPWS {setting PULSE 0.000}
    }
}

# The block design

command create_bd_design {
    dict set design name [lindex $rest 0]
    dict set design files [lindex $rest 0].bd {}
}

# As Vivado infers them: from the attributes of a module's ports.
proc module_cell {module} {
    set text [slurp [dict get $::design files $module.v]]
    require {[string first "module $module " $text] >= 0} "there is no module $module"
    set cell {kind module pins {} buses {}}
    set port {X_INTERFACE_INFO = "(\S+) (\w+) (\w+)" \*\)\s*}
    append port {(?:\(\* X_INTERFACE_PARAMETER = "([^"]*)" \*\)\s*)?}
    append port {(input|output) wire (?:\[(\d+):0\] )?(\w+)}
    set found [regexp -all -inline $port $text]
    require {[llength $found] / 8 == [regexp -all {(input|output) wire} $text]} "a port has no interface"
    foreach {- kind bus signal parameters direction top name} $found {
        require {[dict exists $::INTERFACES $kind]} "there is no interface $kind"
        foreach parameter [split $parameters ,] {
            require {[lindex $parameter 0] in [dict get $::INTERFACES $kind]} "$kind has no parameter $parameter"
            dict set cell parameters $bus {*}$parameter
        }
        if {[string match *:aximm:* $kind]} {
            dict set cell signals $bus $signal [list $direction [expr {$top eq "" ? 1 : $top + 1}]]
        } else {
            dict set cell pins $name [string range $direction 0 end-3]
        }
    }
    foreach bus [split [dict get $cell parameters aclk ASSOCIATED_BUSIF] :] {
        set is_master [expr {[lindex [dict get $cell signals $bus ARVALID] 0] eq "output"}]
        set protocol [dict get $cell parameters $bus PROTOCOL]
        set wanted [dict map {signal shape} $::SIGNALS($protocol) {
            list [expr {([lindex $shape 0] eq "master") == $is_master ? "output" : "input"}] [lindex $shape 1]
        }]
        require {[lsort -stride 2 $wanted] eq [lsort -stride 2 [dict get $cell signals $bus]]} \
            "$bus lacks the pins of $protocol"
        dict set cell buses $bus [list [expr {$is_master ? "master" : "slave"}] $protocol aclk]
    }
    return $cell
}

command create_bd_cell {
    if {[dict get $o -type] eq "module"} {
        set cell [module_cell [dict get $o -reference]]
    } else {
        set vlnv [dict get $o -vlnv]
        require {[info exists ::CELLS($vlnv)]} "there is no IP $vlnv"
        set cell [dict merge [list kind [lindex [split $vlnv :] 2]] $::CELLS($vlnv)]
    }
    dict set design cells [lindex $rest 0] $cell
    return cell:[lindex $rest 0]
}

command apply_bd_automation {
    require {[dict get $o -rule] eq "xilinx.com:bd_rule:[kind_of [lindex $rest 0]]"} "the rule does not suit $rest"
    require {[lsort -stride 2 [dict get $o -config]] eq [lsort -stride 2 $::AUTOMATION]} "the rule has no such options"
    dict set design external 1
}

# Of a cell's pins or buses, those that its properties switch on.
proc present {cell kind} {
    dict filter [dict get $::design cells $cell $kind] script {name -} {
        lassign [expr {[dict exists $::SWITCHES $name] ? [dict get $::SWITCHES $name] : {}}] switch value
        expr {$switch eq "" || [property cell:$cell $switch] eq $value}
    }
}

proc lookup {kind path} {
    lassign [split $path /] cell name
    require {[dict exists $::design cells $cell] && [dict exists [present $cell $kind] $name]} "there is no $path"
    dict get [present $cell $kind] $name
}

proc path_of {object class} {
    require {[string match $class:* $object]} "$object is no $class"
    lindex [split $object :] 1
}

command get_bd_pins {lookup pins $rest; return pin:$rest}
command get_bd_intf_pins {lookup buses $rest; return bus:$rest}
command connect_bd_net {
    lassign [lmap pin $rest {path_of $pin pin}] source target
    require {[lookup pins $source] eq "out" && [lookup pins $target] eq "in"} "$source cannot drive $target"
    require {![dict exists $design nets $target]} "$target has two drivers"
    dict set design nets $target $source
    puts "stub: net $source $target"
}
command connect_bd_intf_net {
    lassign [lmap bus $rest {path_of $bus bus}] master slave
    lassign [lookup buses $master] role protocol
    require {$role eq "master" && [lrange [lookup buses $slave] 0 1] eq [list slave $protocol]} \
        "$master does not fit $slave"
    dict set design buses $master $slave
    puts "stub: bus $master $slave"
}
command get_bd_addr_spaces {
    set master [regsub {/Data$} $rest /M_AXI_GP0]
    require {[lindex [lookup buses $master] 0] eq "master"} "$rest is no address space"
    return space:$master
}
command get_bd_addr_segs {
    require {[regexp {/S_AXI_(HP\d)/\1_DDR_LOWOCM$|/s_axi/reg0$} $rest]} "$rest is no segment"
    return segment:[file dirname $rest]
}
command assign_bd_address {
    set reached [dict get $design buses [set master [path_of [dict get $o -target_address_space] space]]]
    if {[dict exists $design buses [set onward [file dirname $reached]/M_AXI]]} {
        set reached [dict get $design buses $onward]
    }
    require {$reached eq [path_of [lindex $rest 0] segment]} "$master does not reach $rest"
    set range [dict get $o -range]
    require {($range & $range - 1) == 0 && $range >= 4096 && [dict get $o -offset] % $range == 0} "a bad range"
    dict set design addresses $master 1
    puts "stub: address $master [dict get $o -offset] $range"
}

proc clock_of {bus} {dict get $::design nets [file dirname $bus]/[lindex [lookup buses $bus] 2]}

command validate_bd_design {
    require {[dict exists $design external]} "the processing system has no DDR pins"
    dict for {cell -} [dict get $design cells] {
        dict for {pin direction} [present $cell pins] {
            require {$direction eq "out" || $pin in $::OPTIONAL_PINS || [dict exists $design nets $cell/$pin]} \
                "$cell/$pin has no driver"
        }
        dict for {bus -} [present $cell buses] {
            require {"$cell/$bus" in [dict get $design buses]} "$cell/$bus is not connected"
        }
    }
    dict for {master slave} [dict get $design buses] {
        require {[clock_of $master] eq [clock_of $slave]} "$master and $slave have different clocks"
        require {[string match */M_AXI $master] || [dict exists $design addresses $master]} "$master has no address"
    }
    dict set design valid 1
}
command save_bd_design {dict set design saved [dict get $design valid]}

# Runs and reports

command get_runs {
    require {$rest in {synth_1 impl_1}} "there is no run $rest"
    return run:$rest
}
command launch_runs {
    require {[dict exists $design files [property fileset:sources_1 TOP].v]} "the top module is missing"
    dict lappend design runs $rest
    if {$rest eq "impl_1" && [dict get $o -to_step] eq "write_bitstream"} {
        source [dict get $design files accelc.xdc]
        touch [dict get $design project].runs/impl_1/[property fileset:sources_1 TOP].bit
    }
}
command wait_on_run {require {$rest ne [setting FAILING ""]} "$rest failed"}
command open_run {dict set design open [lindex $rest 0]}
command report_utilization {
    string map [list * [expr {[dict get $design open] eq "synth_1" ? "*" : " "}]] $::UTILIZATION
}
command report_timing_summary {touch [dict get $o -file]}
command get_clocks {
    expr {[setting UNCONSTRAINED 0] ? {} : "clock:[fabric_mhz] clock:[pin_mhz [dict get $design nets core/aclk]]"}
}
command get_timing_paths {
    require {[dict get $design open] eq "impl_1"} "the routed design is not open"
    return path:[string range [lindex $o 0] 1 end]
}
command write_hw_platform {touch [dict get $o -file]}

set argv [lassign $argv script]
source $script
