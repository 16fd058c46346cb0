// Behaviour for the 7 series block RAMs. Yosys's cell library has only their ports and delays.
//
// It models what Yosys's mapping uses: both modes, every width, byte enables, the write modes and the reset of
// the output latches. Contents and outputs start at random. Output registers and cascades stop the simulation.

module block_ram #(
    parameter LANES = 4, RAM_MODE = "TDP", WRITE_MODE_A = "WRITE_FIRST", WRITE_MODE_B = "WRITE_FIRST",
    parameter READ_WIDTH_A = 0, READ_WIDTH_B = 0, WRITE_WIDTH_A = 0, WRITE_WIDTH_B = 0,
    parameter [35:0] SRVAL_A = 0, SRVAL_B = 0
) (
    input clock_a, clock_b, enable_a, enable_b, reset_a, reset_b,
    input [14:0] address_a, address_b,
    input [7:0] strobes_a, strobes_b,
    input [8*LANES-1:0] in_a, in_b,
    input [LANES-1:0] parity_in_a, parity_in_b,
    output [8*LANES-1:0] out_a, out_b,
    output [LANES-1:0] parity_out_a, parity_out_b
);
    // A word is {8 parity bits, 8 bytes}. Addresses count data bits, and a port ignores their low bits.
    reg [71:0] rows[0:128*LANES-1];
    reg [71:0] latch_a, latch_b;

    function automatic integer data_bits(input integer width);
        data_bits = width - width / 9;
    endfunction

    function automatic [71:0] lanes(input integer width, input [7:0] strobes);
        lanes = 0;
        for (integer index = 0; index < data_bits(width); index++) lanes[index] = strobes[index / 8];
        for (integer index = 0; index < width / 9; index++) lanes[64 + index] = strobes[index];
    endfunction

    function automatic [5:0] first_bit(input [14:0] address, input integer width);
        first_bit = address[5:0] & ~(data_bits(width) - 1);
    endfunction

    function automatic [71:0] placed(input [71:0] word, input [5:0] first);
        placed = {word[71:64] << first[5:3], word[63:0] << first};
    endfunction

    function automatic [71:0] picked(input [71:0] row, input [5:0] first);
        picked = {row[71:64] >> first[5:3], row[63:0] >> first};
    endfunction

    function automatic [71:0] reset_word(input [35:0] value, input integer width);
        reset_word = {8'(value >> data_bits(width)), 64'(value)} & lanes(width, 8'hff);
    endfunction

    // At their widest, port A of a simple dual-port RAM reads on both outputs and port B writes from both inputs.
    localparam WIDE_READ = RAM_MODE == "SDP" && READ_WIDTH_A == 18 * LANES;
    localparam WIDE_WRITE = RAM_MODE == "SDP" && WRITE_WIDTH_B == 18 * LANES;
    localparam [71:0] READ_A = lanes(READ_WIDTH_A, 8'hff), READ_B = lanes(READ_WIDTH_B, 8'hff);
    localparam [71:0] LOW = reset_word(SRVAL_A, WIDE_READ ? 9 * LANES : READ_WIDTH_A);
    localparam [71:0] RESET_A = WIDE_READ ? LOW | placed(reset_word(SRVAL_B, 9 * LANES), 8 * LANES) : LOW;
    localparam [71:0] RESET_B = reset_word(SRVAL_B, READ_WIDTH_B);

    wire [71:0] word_a = {8'(parity_in_a), 64'(in_a)};
    wire [71:0] word_b = WIDE_WRITE ? {8'({parity_in_b, parity_in_a}), 64'({in_b, in_a})} : {8'(parity_in_b), 64'(in_b)};
    wire [5:0] write_a = first_bit(address_a, WRITE_WIDTH_A), write_b = first_bit(address_b, WRITE_WIDTH_B);
    wire [5:0] read_a = first_bit(address_a, READ_WIDTH_A), read_b = first_bit(address_b, READ_WIDTH_B);
    wire [8:0] row_a = address_a[14:6], row_b = address_b[14:6];

    always @(posedge clock_a or posedge clock_b) begin
        automatic reg [71:0] mask_a = enable_a ? placed(lanes(WRITE_WIDTH_A, strobes_a), write_a) : 0;
        automatic reg [71:0] mask_b = enable_b ? placed(lanes(WRITE_WIDTH_B, strobes_b), write_b) : 0;
        automatic reg [71:0] old_a = rows[row_a], old_b = rows[row_b];
        automatic reg [71:0] new_a = old_a & ~mask_a | placed(word_a, write_a) & mask_a;
        automatic reg [71:0] under_b = row_a == row_b ? new_a : old_b;
        automatic reg [71:0] new_b = under_b & ~mask_b | placed(word_b, write_b) & mask_b;
        // Reading what the other port writes is undefined, unless that port reads first. Here it is wrong.
        automatic reg [71:0] spoiled_a = row_a == row_b && WRITE_MODE_B != "READ_FIRST" ? mask_b : 0;
        automatic reg [71:0] spoiled_b = row_a == row_b && WRITE_MODE_A != "READ_FIRST" ? mask_a : 0;
        if (mask_a != 0) rows[row_a] <= new_a;
        if (mask_b != 0) rows[row_b] <= new_b;
        if (enable_a && !(mask_a != 0 && WRITE_MODE_A == "NO_CHANGE"))
            latch_a <= picked((WRITE_MODE_A == "WRITE_FIRST" ? new_a : old_a) ^ spoiled_a, read_a) & READ_A;
        if (enable_b && !(mask_b != 0 && WRITE_MODE_B == "NO_CHANGE"))
            latch_b <= picked((WRITE_MODE_B == "WRITE_FIRST" ? new_b : old_b) ^ spoiled_b, read_b) & READ_B;
        if (enable_a && reset_a) latch_a <= RESET_A;
        if (enable_b && reset_b) latch_b <= RESET_B;
    end

    assign {parity_out_a, out_a} = {latch_a[64+:LANES], latch_a[0+:8*LANES]};
    assign {parity_out_b, out_b} = WIDE_READ ? {latch_a[64+LANES+:LANES], latch_a[8*LANES+:8*LANES]}
                                             : {latch_b[64+:LANES], latch_b[0+:8*LANES]};
endmodule

`define BLOCK_RAM(NAME, LANES, ADDRESS_BITS) \
module NAME #( \
    parameter RAM_MODE = "TDP", WRITE_MODE_A = "WRITE_FIRST", WRITE_MODE_B = "WRITE_FIRST", \
    parameter READ_WIDTH_A = 0, READ_WIDTH_B = 0, WRITE_WIDTH_A = 0, WRITE_WIDTH_B = 0, SRVAL_A = 0, SRVAL_B = 0, \
    parameter DOA_REG = 0, DOB_REG = 0, RAM_EXTENSION_A = "NONE", RAM_EXTENSION_B = "NONE" \
) ( \
    input CLKARDCLK, CLKBWRCLK, ENARDEN, ENBWREN, RSTRAMARSTRAM, RSTRAMB, \
    input REGCEAREGCE, REGCEB, RSTREGARSTREG, RSTREGB, \
    input [15:0] ADDRARDADDR, ADDRBWRADDR, \
    input [LANES-1:0] WEA, DIPADIP, DIPBDIP, \
    input [2*LANES-1:0] WEBWE, \
    input [8*LANES-1:0] DIADI, DIBDI, \
    output [8*LANES-1:0] DOADO, DOBDO, \
    output [LANES-1:0] DOPADOP, DOPBDOP \
); \
    initial if (DOA_REG || DOB_REG || RAM_EXTENSION_A != "NONE" || RAM_EXTENSION_B != "NONE") \
        $fatal(1, "block RAM output registers and cascades have no model"); \
    block_ram #(LANES, RAM_MODE, WRITE_MODE_A, WRITE_MODE_B, READ_WIDTH_A, READ_WIDTH_B, WRITE_WIDTH_A, \
                WRITE_WIDTH_B, SRVAL_A, SRVAL_B) ram( \
        CLKARDCLK, CLKBWRCLK, ENARDEN, ENBWREN, RSTRAMARSTRAM, RSTRAMB, \
        15'(ADDRARDADDR[ADDRESS_BITS-1:0]), 15'(ADDRBWRADDR[ADDRESS_BITS-1:0]), 8'(WEA), 8'(WEBWE), \
        DIADI, DIBDI, DIPADIP, DIPBDIP, DOADO, DOBDO, DOPADOP, DOPBDOP); \
endmodule

`BLOCK_RAM(MODEL_RAMB18E1, 2, 14)
`BLOCK_RAM(MODEL_RAMB36E1, 4, 15)
