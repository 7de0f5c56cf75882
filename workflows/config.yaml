# Configuration of the Snakefile. Paths are relative to snakemake's working directory.
genotypes: study.bed
pheno: phenotypes.tsv
phenotypes: [asthma, eczema]   # columns of the `pheno` file; one run for each
out: results                   # output directory; also contains the imported genotype store

# Additional flags of `amdr run`. After changing them or the input, add --force or change `out`.
flags: [--order, 2, --maf, 0.05]

# cluster: cluster_configs/slurm.yaml
