# Makes accelc.bit, accelc.hwh and accelc_platform.xsa beside this file:
#
#     vivado -mode batch -source build.tcl
#     vivado -mode batch -source build.tcl -tclargs clock_mhz=125 jobs=8 work=/scratch
#
# It exits with 1, and writes none of the three, if a step fails or any slack is negative.
# These scripts keep to Tcl 8.5, which is Vivado's.

set here [file dirname [file normalize [info script]]]
source [file join $here settings.tcl]
source [file join $here design.tcl]
source [file join $here checks.tcl]

proc read_options {arguments} {
    global settings
    set options [dict create clock_mhz $settings(clock_mhz) jobs 4 work ""]
    while {[llength $arguments]} {
        set arguments [lassign $arguments argument]
        # On Windows, Vivado's launcher can split an argument at its "=".
        if {[dict exists $options $argument]} {
            set arguments [lassign $arguments value]
            append argument = $value
        }
        if {![regexp {^(clock_mhz|jobs|work)=(.+)$} $argument -> name value]} {
            error "\"$argument\" is no option: they are clock_mhz=N, jobs=N and work=FOLDER"
        }
        dict set options $name $value
    }
    foreach {name least most} {clock_mhz 25 250 jobs 1 256} {
        set value [dict get $options $name]
        if {![regexp {^[1-9][0-9]{0,2}$} $value] || $value < $least || $value > $most} {
            error "$name is \"$value\": give a whole number from $least to $most"
        }
    }
    return $options
}

# Vivado pastes a project's path into scripts of its own, so that path must need no quoting.
proc is_plain {path} {
    return [regexp {^[-A-Za-z0-9_.:/]+$} $path]
}

proc temporary_folder {} {
    foreach name {TMPDIR TEMP} {
        if {[info exists ::env($name)]} {
            return $::env($name)
        }
    }
    return /tmp
}

# A new folder each time, so that no earlier project is overwritten.
proc make_work_folder {parent} {
    global here
    if {$parent eq ""} {
        set parent [expr {[is_plain $here] ? $here : [temporary_folder]}]
    }
    set parent [file normalize $parent]
    if {![is_plain $parent]} {
        error "Vivado cannot work in $parent: give work=FOLDER, with only letters, digits and _ . - in its path"
    }
    set number 1
    while {[file exists [file join $parent accelc-work-$number]]} {
        incr number
    }
    set work [file join $parent accelc-work-$number]
    file mkdir $work
    return $work
}

proc make_project {work clock_mhz} {
    global here settings
    file copy [file join [file dirname $here] accelc_core.v] [file join $here accelc_top.v] \
        [file join $here accelc.xdc] $work
    create_project accelc [file join $work project] -part $settings(part)
    add_files -norecurse [list [file join $work accelc_core.v] [file join $work accelc_top.v]]
    add_files -fileset constrs_1 -norecurse [list [file join $work accelc.xdc]]
    set_property USED_IN_SYNTHESIS false [get_files accelc.xdc]
    update_compile_order -fileset sources_1

    make_design $clock_mhz
    generate_target all [get_files accelc.bd]
    add_files -norecurse [list [make_wrapper -files [get_files accelc.bd] -top]]
    set_property TOP accelc_wrapper [current_fileset]
    update_compile_order -fileset sources_1
}

proc has_finished {run} {
    # Newer releases raise an error here if the run fails, and older ones do not.
    catch {wait_on_run $run}
    return [expr {[get_property PROGRESS [get_runs $run]] eq "100%"}]
}

proc implement {work jobs} {
    set logs [file join $work project accelc.runs]
    launch_runs synth_1 -jobs $jobs
    if {![has_finished synth_1]} {
        error "synthesis failed: see runme.log in the folders of $logs"
    }
    set_property STRATEGY Performance_ExplorePostRoutePhysOpt [get_runs impl_1]
    launch_runs impl_1 -to_step write_bitstream -jobs $jobs
    if {![has_finished impl_1]} {
        open_run synth_1
        print_utilization
        error "implementation failed: see [file join $logs impl_1 runme.log]"
    }
    open_run impl_1
}

proc keep_results {work} {
    global here
    set project [file join $work project]
    # PYNQ cannot load a bitstream that has an XSA of the same name beside it.
    set xsa [file join $work accelc_platform.xsa]
    write_hw_platform -fixed -include_bit -file $xsa
    # Before 2020.2, generated files lay among the sources.
    set hwh [lindex [glob -directory $project {accelc.{gen,srcs}/sources_1/bd/accelc/hw_handoff/accelc.hwh}] 0]
    file copy -force [file join $project accelc.runs impl_1 accelc_wrapper.bit] [file join $here accelc.bit]
    file copy -force $hwh $xsa $here
}

proc main {arguments} {
    global here settings
    if {$settings(refusal) ne ""} {
        error $settings(refusal)
    }
    set options [read_options $arguments]
    set clock_mhz [dict get $options clock_mhz]
    set work [make_work_folder [dict get $options work]]
    puts "accelc: building core $settings(core_id) for $settings(board) at $clock_mhz MHz in $work"
    cd $work
    make_project $work $clock_mhz
    implement $work [dict get $options jobs]
    print_utilization
    check_timing_met $clock_mhz [file join $work timing.txt]
    keep_results $work
    puts "accelc: wrote accelc.bit, accelc.hwh and accelc_platform.xsa in $here"
}

if {[catch {main $argv} message]} {
    puts stderr "error: $message"
    exit 1
}
