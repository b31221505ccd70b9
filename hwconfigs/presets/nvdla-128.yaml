# Keys that are not here are assumed to be those of nvdla-64, which names the sources.
version: 1
base: nvdla-64
array_rows: 16            # assumed: no such configuration is published; as its neighbours, no wider than deep
array_cols: 8             # as array_rows
l2m_size: 256kB           # sourced: primer, the convolution buffer
ext_rd_bw: 2GBps          # sourced: primer
ext_wr_bw: 2GBps          # as ext_rd_bw
weight_bus_bytes: 16      # sourced: one cell's weights in a cycle
