"""Other ways to write a layer's nests, which a schedule chooses under `lowering`."""
