# Keys that are not here are assumed to be those of nvdla-64, which names the sources.
version: 1
base: nvdla-64
array_rows: 8             # assumed: no such configuration is published; as its neighbours, no wider than deep
array_cols: 4             # as array_rows
l2m_size: 128kB           # sourced: primer, the convolution buffer
lrm_size: 640             # assumed: by the rule of nvdla-64
ext_rd_bw: 0.5GBps        # sourced: primer
ext_wr_bw: 0.5GBps        # as ext_rd_bw
