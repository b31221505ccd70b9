# Keys that are not here are assumed to be those of nvdla-64, which names the sources.
version: 1
base: nvdla-64
array_rows: 32            # sourced: nv_small_256's atomic C
array_cols: 8             # sourced: nv_small_256's atomic K
l2m_size: 256kB           # sourced: primer, the convolution buffer
ext_rd_bw: 5GBps          # sourced: primer
ext_wr_bw: 5GBps          # as ext_rd_bw
weight_bus_bytes: 32      # sourced: one cell's weights in a cycle
