# An independent model of NVIDIA's NVDLA. "Primer" is the table in its primer (nvdla/doc), and nv_small is
# that file in nvdla/hw. The family is calibrated on the rows of 64 and 2,048 MACs; see docs/fidelity.md.
version: 1
kind: matrix
dataflow: tree            # sourced: each MAC cell sums its products in a tree
array_rows: 8             # sourced: nv_small's atomic C
array_cols: 8             # sourced: nv_small's atomic K
weight_buffers: 2         # sourced: a cell takes its next weights while it works
im2col: row               # sourced: an image's pixels are packed along a row of the window
l2m_size: 128kB           # sourced: primer, the convolution buffer
l2m_results: written      # sourced: primer, there is no SRAM but that buffer, which only takes inputs and weights
unfinished_sums: held     # sourced: its page on in-memory formats, which have 8 or 16 bits
lrm_size: 2560            # assumed: NVDLA's 2K positions of K channels, at the 20 bytes that an epilogue with a residual takes here
clock: 1GHz               # sourced: primer
cores: 1                  # sourced: primer
weight_bus_bytes: 8       # sourced: one cell's weights in a cycle
requant_lanes: 6          # assumed: nv_small's output unit takes 1 element a cycle through an epilogue that is up to 6 instructions here
vector_lanes: 6           # as requant_lanes
weight_bus: shared        # assumed: scales and biases come the same way as weights
transpose_bytes: 8        # assumed: as flow_bytes
lrm_fill_bytes: 32        # assumed: a 32-bit word for each column
flow_bytes: 8             # sourced: nv_small's memory port
l2m_word_bytes: 1         # assumed: the buffer packs what it is given
ext_bus: shared           # sourced: primer, one figure for DRAM
ext_rd_bw: 1GBps          # sourced: primer
ext_wr_bw: 1GBps          # as ext_rd_bw
ext_refresh_ns: 780       # calibrated: DRAM is busy for a fifth of the time, as LPDDR4 is when hot
ext_burst_bytes: 8        # sourced: nv_small's memory atom
ext_burst_start: aligned  # sourced: AXI's beats are
ext_latency_ns: 50        # sourced: nv_small
ext_slice_cycles: 4096    # assumed: long enough for a tile
flow_latency_cycles: 4    # assumed: reading the accumulators and writing a row
array_start_cycles: 0     # assumed: its stages are a pipeline that never drains
multiply_cycles: 1        # assumed: each stage has its multiplier
divide_cycles: 16         # assumed: as qc-u
lookup_cycles: 2          # assumed: as qc-u
queue_depth: 64           # assumed: as qc-u
process_nm: 16            # sourced: primer
