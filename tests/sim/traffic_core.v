// A stand-in with the core's ports that plays bursts from a table, to test the memory model and the harness.
//
// The image starts with TABLE_BEATS words, which it fetches first. Word 0 is a header; then each port has a
// read job and a write job. A job issues `count` bursts of `len`+1 beats, `stride` bytes apart.
//   job:    [23:0] offset  [39:24] count  [55:40] stride  [63:56] len
//   header: [0] hang  [1] drop ARVALID unasked  [2] early WLAST  [3] done before the responses
//           [4] reads wait for the writes' responses  [15:8] cycles by which reads start late
//           [23:16] cycles by which writes start late
// A write stores each word's own offset plus the port number. SATURATIONS returns the sum of all low words read.
module traffic_port #(parameter PORT = 0) (
    input clk, clear, reading, writing, input [31:0] base, input [63:0] header, read_job, write_job,
    output [31:0] araddr, awaddr, output [7:0] arlen, awlen, output arvalid, awvalid, wvalid, wlast,
    output [63:0] wdata, input arready, awready, wready, rvalid, rlast, bvalid, input [63:0] rdata,
    output reads_done, writes_sent, writes_done, output reg [31:0] sum
);
    reg [15:0] asked, received, announced, sent, answered;
    reg [7:0] beat;
    reg refused;
    assign araddr = base + read_job[23:0] + asked * read_job[55:40];
    assign arlen = read_job[63:56];
    assign arvalid = reading && asked != read_job[39:24] && !(header[1] && refused);
    assign awaddr = base + write_job[23:0] + announced * write_job[55:40];
    assign awlen = write_job[63:56];
    assign awvalid = writing && announced != write_job[39:24];
    assign wvalid = writing && !writes_sent;
    assign wlast = beat == awlen || header[2];
    assign wdata = write_job[23:0] + sent * write_job[55:40] + 8 * beat + PORT;
    assign reads_done = received == read_job[39:24];
    assign writes_sent = sent == write_job[39:24];
    assign writes_done = answered == write_job[39:24];
    always @(posedge clk) begin
        refused <= arvalid && !arready;
        if (arvalid && arready) asked <= asked + 1;
        if (rvalid) sum <= sum + rdata[31:0];
        if (rvalid && rlast) received <= received + 1;
        if (awvalid && awready) announced <= announced + 1;
        if (wvalid && wready) beat <= wlast ? 0 : beat + 1;
        if (wvalid && wready && wlast) sent <= sent + 1;
        if (bvalid) answered <= answered + 1;
        if (clear) {asked, received, announced, sent, answered, beat, sum} <= 0;
    end
endmodule

module accelc_core(PORT_DECLARATIONS);
    localparam TABLE_BEATS = 9, IDLE = 0, ASK = 1, FETCH = 2, RUN = 3;
    reg [1:0] state;
    reg [63:0] jobs[0:TABLE_BEATS-1];
    reg [3:0] fetched;
    reg [31:0] base, cycles, running, register;
    reg [2:0] fault;
    reg done, interrupt_enabled, write_answered, read_answered;
    wire [63:0] header = jobs[0];
    wire [3:0] reads_done, writes_sent, writes_done;
    wire [31:0] sums[0:3], araddrs[0:3];
    wire [7:0] arlens[0:3];
    wire [3:0] arvalids;
    wire run = state == RUN;
    wire reading = run && running >= header[15:8] && (!header[4] || &writes_done);
    wire writing = run && running >= header[23:16];
    wire finished = run && &reads_done && &(header[3] ? writes_sent : writes_done) && !header[0];

    PORT_INSTANCES

    wire register_write = s_axi_awvalid && s_axi_wvalid && !write_answered;
    wire [5:0] unfinished = {!(&writes_done), 1'b0, 1'b0, header[0], 1'b0, !(&reads_done)};
    assign {s_axi_awready, s_axi_wready, s_axi_bvalid} = {register_write, register_write, write_answered};
    assign {s_axi_arready, s_axi_rvalid, s_axi_rdata} = {!read_answered, read_answered, register};
    assign {s_axi_bresp, s_axi_rresp} = 0;
    assign irq = done && interrupt_enabled;
    // Port 0's bursts show as instructions of LOAD and STORE.
    assign trace_issue = {m0_axi_awvalid && m0_axi_awready, 4'b0, run && m0_axi_arvalid && m0_axi_arready};
    assign trace_retire = {m0_axi_bvalid, 4'b0, run && m0_axi_rvalid && m0_axi_rlast};
    assign trace_activity = {2'b0, run, 5'b0, run && m0_axi_rvalid};

    always @(posedge clk) begin
        if (state != IDLE) cycles <= cycles + 1;
        if (state == ASK && m0_axi_arready) state <= FETCH;
        if (state == FETCH && m0_axi_rvalid) begin
            jobs[fetched] <= m0_axi_rdata;
            fetched <= fetched + 1;
            if (m0_axi_rlast) state <= RUN;
        end
        if (run) running <= running + 1;
        if (run && m0_axi_rvalid && m0_axi_rresp[1]) fault <= 3 + m0_axi_rresp[0];
        if (run && m0_axi_bvalid && m0_axi_bresp[1]) fault <= 5 + m0_axi_bresp[0];
        if (finished) {state, done} <= {2'd0, 1'b1};

        write_answered <= register_write || write_answered && !s_axi_bready;
        if (register_write && s_axi_awaddr == 'h10) base <= s_axi_wdata;
        if (register_write && s_axi_awaddr == 'h0c) interrupt_enabled <= s_axi_wdata[0];
        if (register_write && s_axi_awaddr == 'h04) done <= 0;
        if (register_write && s_axi_awaddr == 'h04 && s_axi_wdata[0]) begin
            state <= ASK;
            {cycles, running, fetched, fault} <= 0;
        end
        read_answered <= read_answered ? !s_axi_rready : s_axi_arvalid;
        if (!read_answered) case (s_axi_araddr)
            'h08: register <= {unfinished, fault >= 5 ? 3'd5 : 3'd0, fault, done, state != IDLE};
            'h14: register <= cycles;
            'h18: register <= sums[0] + sums[1] + sums[2] + sums[3];
            'h1c: register <= 0;
            'h40: register <= header[0] ? 0 : running;
            default: register <= s_axi_araddr;
        endcase
        if (rst) {state, done, interrupt_enabled, write_answered, read_answered} <= 0;
    end
endmodule
