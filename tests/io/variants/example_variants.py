"""A variant table with irregular IDs and positions, and the expected genes of each variant."""

import pandas as pd

VARIANTS = pd.DataFrame(
    {
        "id": ["rs1", "rs2", "=rs3", "1:9:A:C,T", "snp1", "snp2"],
        "chrom": ["1", "1", "1", "1", "X", ""],
        "pos": [100, 200, 201, 9, 100, 0],
    }
)
VARIANT_GENES = [("A",), ("A", "B"), ("B",), (), ("C",), ()]
