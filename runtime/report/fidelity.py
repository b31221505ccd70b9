"""How far npulab is from hardware that others measured. Every page states it, and docs/fidelity.md gives the method."""

from .table import Table

ERRORS = Table(
    "Errors against real hardware",
    ("figure", "machine", "measured by", "rows", "calibrated on", "mean error", "largest"),
    [
        ("cycles", "gemmini", "RTL on an FPGA, in the DOSA artifact (Hong et al., MICRO 2023)", "36 layers", "all", "12.7%", "63%"),
        ("time", "tpu-v6e", "silicon, by the authors of PyTorchSim", "50 products", "all", "7.3%", "20%"),
        ("FPS", "nvdla", "NVIDIA's own estimates, in the NVDLA primer", "7 sizes", "2", "11.6%", "17%"),
        ("area", "nvdla", "synthesis at 16 nm, in that primer", "7 sizes", "2", "8.6%", "21%"),
        ("power", "nvdla", "estimates at 16 nm, in that primer", "7 sizes", "2", "11.7%", "26%"),
        ("power", "qc-u", "Quadric's Chimera SDK tutorial, at 3 nm", "1 point", "none", "33%", "33%"),
    ],
)  # fmt: skip
