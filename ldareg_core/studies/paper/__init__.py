"""The experiments of the LDA-Reg paper, §7."""
