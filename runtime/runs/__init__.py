"""The parts of a `Job`: its front end, inputs, batches, evidence for validation and output folder."""
