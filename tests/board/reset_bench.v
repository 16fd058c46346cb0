// Power-up, and later a reset of one cycle. Just after each, the CPU reads the ID and writes a register.
module reset_bench (input wire clk);
    localparam PULSE = 200;
    reg [9:0] cycle = 0;
    reg arvalid = 0, awvalid = 0;
    wire arready, rvalid, awready, bvalid, core_rst;
    wire [31:0] rdata;

    always @(posedge clk) begin
        cycle <= cycle + 1;
        if (arready) arvalid <= 0;
        if (awready) awvalid <= 0;
        if (cycle == 4 || cycle == PULSE + 4) {arvalid, awvalid} <= 2'b11;
        $display("cycle %d %d %d %d", core_rst, bvalid, rvalid, rvalid ? rdata : 32'd0);
    end

    accelc_top top (
        .aclk(clk), .aresetn(cycle > 1 && cycle != PULSE), .irq(core_rst),
        .s_axi_araddr(`ID_OFFSET), .s_axi_arvalid(arvalid), .s_axi_arready(arready),
        .s_axi_rdata(rdata), .s_axi_rvalid(rvalid), .s_axi_rready(1'b1),
        .s_axi_awaddr(`ID_OFFSET), .s_axi_awvalid(awvalid), .s_axi_awready(awready),
        .s_axi_wdata(32'd0), .s_axi_wstrb(4'hf), .s_axi_wvalid(awvalid),
        .s_axi_bvalid(bvalid), .s_axi_bready(1'b1)
    );
endmodule
