"""Each paper's published figures, run variants and report sections."""
