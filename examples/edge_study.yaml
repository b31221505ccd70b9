# The smallest edge NPU that runs three networks within 3 mm² and 1 W. docs/tutorial.md walks through it.
#   npulab sweep examples/edge_study.yaml --out out/edge
models:
  - model: zoo:resnet50
    shape: {input: 1x3x224x224}
    where: fps >= 100
  - model: zoo:mobilenet_v2
    shape: {input: 1x3x224x224}
    where: fps >= 400
  - model: zoo:yolo
    shape: {input: 1x3x640x640}
    where: fps >= 150
    weight: 2

where:
  - area_mm2 <= 3
  - total_power_mw <= 1000

set:
  dram: lpddr4x
  process_nm: 16

vary:
  clock: [600MHz, 900MHz, 1.4GHz]
  l2m_size: 256kB:2MB

hw:
  - base: qc-n                    # a mesh
    array_cols: array_rows
    flow_bytes: 2 * array_cols
    vary:
      array_rows: [8, 12, 16]
      macs_per_pe: 4:16
      lrm_size: 1kB:4kB
      weight_bus_bytes: 8:32
  - base: gemmini                 # a matrix unit
    im2col: full
    weight_bus_bytes: array_cols
    requant_lanes: vector_lanes / 2
    vary:
      array_rows: 16:64
      array_cols: 8:32
      vector_lanes: 8:32
      lrm_size: 16kB:64kB

budget: 64
