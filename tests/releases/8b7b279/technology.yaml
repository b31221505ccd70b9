# Energy and area of the machine's parts. Copy this file, edit it, and pass it as --technology.
# The figures from papers and foundries were taken from public summaries of them, not from the originals.
format: npulab-technology
version: 1

# At 7 nm. Jouppi et al., "Ten Lessons From Three Generations Shaped Google's TPUv4i", ISCA 2021, table 2.
mac_pj: 0.10                # an int8 multiply (0.07) and an int32 add (0.03)
alu_pj: 0.03                # an int32 add
multiply_pj: 1.48           # an int32 multiply
sram_pj_per_word:           # a 64-bit access, by the memory's size; beyond the ends, the trend continues
  8kB: 7.5
  32kB: 8.5
  1MB: 14
dram_pj_per_byte: 43.75     # HBM2, the middle of 250 to 450 pJ for 64 bits; the same at every node
link_pj_per_byte: 0.1       # assumed: about a tenth of an LRM access
leakage_mw_per_mm2: 10      # assumed, and the same at every node

# Gates, from the 45 nm areas in Horowitz, ISSCC 2014, at 0.8 um2 for a NAND2.
mac_gates: 524              # an 8-bit multiplier (282 um2) and a 32-bit adder (137 um2)
pe_gates: 4540              # a 32-bit multiplier (3,495 um2) and a 32-bit adder
logic_utilization: 0.65     # assumed
sram_efficiency: 0.70       # WikiChip on IEDM 2022: 31.8 Mib/mm2 from a 0.021 um2 cell

# energy_scale: TSMC's claims of power at equal speed, against 7 nm. Densities: WikiChip. Cells: TSMC at IEDM.
nodes:
  16: {energy_scale: 2.5, million_transistors_per_mm2: 28.9, sram_cell_um2: 0.074}
  7: {energy_scale: 1.0, million_transistors_per_mm2: 91.2, sram_cell_um2: 0.027}
  5: {energy_scale: 0.70, million_transistors_per_mm2: 138.2, sram_cell_um2: 0.021}
  3: {energy_scale: 0.48, million_transistors_per_mm2: 197, sram_cell_um2: 0.021}   # N3E; its density is an estimate
