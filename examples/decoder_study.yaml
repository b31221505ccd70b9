# The smallest NPU and the memory for a chat model of 1.2 billion 4-bit weights, on a phone.
#   npulab sweep examples/decoder_study.yaml --out out/decoder
models:
  - name: 1B decoder
    model: decoder_1b:bits=4      # a folder with config.json alone, so it is timed and not run
    prompt: 256
    context: 1024
    where:
      - time_to_first_token_ms <= 400
      - tokens_per_s >= 25

where: total_power_mw <= 3000
pareto: tokens_per_s, area_mm2

set:
  process_nm: 5

vary:
  dram: [lpddr4x, lpddr5]
  clock: [800MHz, 1.3GHz, 2GHz]
  l2m_size: 1MB:4MB
  weight_bus_bytes: 16:64
  int4_macs: [1, 2]

hw:
  - base: qc-n
    array_cols: array_rows
    flow_bytes: 4 * array_cols
    vary:
      array_rows: [6, 8, 12, 16]
  - base: gemmini
    array_cols: array_rows
    flow_bytes: 2 * array_cols
    lrm_size: 4kB * array_cols
    l2m_port_bytes: 0
    vary:
      array_rows: 16:64
      vector_lanes: 16:64

budget: 48
