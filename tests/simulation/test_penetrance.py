"""Pure models have the requested heritability and no lower-order effect."""

import itertools

import numpy as np
import pytest

from amdr_dask.errors import InputError
from amdr_dask.settings import SimulationOptions
from amdr_dask.simulation.penetrance import generate_penetrance_model


def compute_genotype_frequencies(maf):
    return np.array([(1 - maf) ** 2, 2 * maf * (1 - maf), maf**2])


@pytest.mark.parametrize("order", [2, 3, 4, 5])
@pytest.mark.parametrize(
    ("maf", "heritability", "prevalence"),
    [(0.2, 0.05, None), (0.4, 0.3, None), (0.3, 0.02, 0.1), (0.5, 0.005, 0.01)],
)
def test_generate_penetrance_model__pure_model(order, maf, heritability, prevalence):
    options = SimulationOptions(
        order=order, causal_maf=maf, heritability=heritability, prevalence=prevalence
    )
    model = generate_penetrance_model(options, np.random.default_rng(order))
    table, genotype_frequencies = model.table, compute_genotype_frequencies(maf)
    cells = itertools.product(range(3), repeat=order)
    cell_frequencies = np.array([genotype_frequencies[list(cell)].prod() for cell in cells])
    mean_risk = cell_frequencies @ table.ravel()
    risk_variance = cell_frequencies @ (table.ravel() - mean_risk) ** 2

    assert 0 <= table.min() < table.max() <= 1
    assert model.prevalence == pytest.approx(mean_risk)
    if prevalence is not None:
        assert mean_risk == pytest.approx(prevalence)
    assert risk_variance / (mean_risk - mean_risk**2) == pytest.approx(heritability)
    for axis in range(order):
        assert np.tensordot(table, genotype_frequencies, (axis, 0)) == pytest.approx(mean_risk)


@pytest.mark.parametrize("model_number", range(1, 7))
def test_generate_penetrance_model__two_locus_main_effects_are_negligible(model_number):
    options = SimulationOptions(model=model_number)
    model = generate_penetrance_model(options, np.random.default_rng(0))
    frequencies = compute_genotype_frequencies(model.maf)
    joint_variance = model.heritability * model.prevalence * (1 - model.prevalence)
    for marginal_risks in (model.table @ frequencies, frequencies @ model.table):
        assert frequencies @ (marginal_risks - model.prevalence) ** 2 < 0.02 * joint_variance


def test_generate_penetrance_model__rejects_infeasible_heritability():
    options = SimulationOptions(heritability=0.9, prevalence=0.01)
    with pytest.raises(InputError, match=r"--heritability 0\.9\. Decrease --heritability"):
        generate_penetrance_model(options, np.random.default_rng(0))
