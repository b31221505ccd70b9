# An independent model of Google's TPU v6e. "PyTorchSim" is its configuration of that chip (PSAL-POSTECH/PyTorchSim).
# Calibrated on products, sums and blocks that were timed on silicon; docs/fidelity.md names the rows.
version: 1
kind: matrix
dataflow: ws              # sourced: PyTorchSim
arrays: 2                 # sourced: PyTorchSim
array_rows: 256           # sourced: PyTorchSim
array_cols: 256           # sourced: PyTorchSim
multiplier_bits: 16       # sourced: it multiplies bfloat16 at full rate
clock: 3502MHz            # sourced: PyTorchSim, which so reaches the data sheet's 459 TMAC/s
l2m_size: 128MB           # sourced: PyTorchSim
cores: 1                  # sourced: PyTorchSim
weight_buffers: 2         # assumed: as in the first TPU (Jouppi et al., ISCA 2017)
lrm_size: 16MB            # calibrated
l2m_port_bytes: 576       # calibrated
launch_ns: 950            # calibrated
tile_cycles: 2500         # calibrated
swap_rows: 2              # calibrated
vector_lanes: 4096        # sourced: PyTorchSim, 256 lanes of 512 bits
curve_lanes: 320          # sourced: about 640 exponentials a cycle, at the chip's own clock, which is half of this one
requant_lanes: 4096       # assumed: as vector_lanes; the chip only rounds its sums to bfloat16
weight_bus_bytes: 2048    # assumed: swap_rows of 16-bit weights for each array
weight_bus: shared        # assumed: all operands come out of the one vector memory
transpose_bytes: 4096     # assumed: a register of 8x128 words in a cycle
lrm_fill_bytes: 16384     # assumed: as flow_bytes
ext_burst_start: aligned  # sourced: HBM's bursts are
flow_bytes: 16384         # assumed: a 32-bit word for each lane
l2m_word_bytes: 4         # assumed: as qc-u
dram: hbm3                # sourced: PyTorchSim
ext_rd_bw: 1640GBps       # sourced: the data sheet
ext_wr_bw: 1640GBps       # as ext_rd_bw
ext_banks: 422            # sourced: two stacks
flow_latency_cycles: 8    # assumed: a large memory takes a few cycles
array_start_cycles: 4     # assumed: as qc-u
multiply_cycles: 1        # assumed: each lane has a full multiplier
divide_cycles: 16         # assumed: as qc-u
lookup_cycles: 2          # assumed: as qc-u
queue_depth: 64           # assumed: as qc-u
process_nm: 5             # assumed: it is not published
