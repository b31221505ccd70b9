"""The geometry of cascades that keep their tensors in L2M: by positions, and by queries."""
