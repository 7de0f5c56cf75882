"""Sample metadata: ID matching, phenotypes, covariates, factors and sample filters."""
