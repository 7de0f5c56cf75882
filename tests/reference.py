"""Unoptimized reference implementations of the kernels and the statistical methods."""

from collections import Counter
from fractions import Fraction
from itertools import combinations, product
from math import comb, prod

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit
from scipy.stats import chi2 as chi_square


def build_contingency_table(genotypes, case_status, strata=None, sample_mask=None):
    """Return int32[stratum, cell, case_status] for the variants in the rows of `genotypes`."""
    strata = np.zeros(len(case_status), int) if strata is None else strata
    is_counted = (genotypes >= 0).all(0) & (strata >= 0)
    if sample_mask is not None:
        is_counted = is_counted & sample_mask
    table = np.zeros((strata.max() + 1, *[3] * len(genotypes), 2), np.int32)
    np.add.at(table, (strata[is_counted], *genotypes[:, is_counted], case_status[is_counted]), 1)
    return table.reshape(len(table), -1, 2)


def compute_statistics(table):
    """Return the chi-square, odds ratio and relative risk of `table`, using exact fractions."""
    strata = [stratum.tolist() for stratum in table if stratum.sum(0).all()]
    case_fractions = [
        Fraction(sum(cases for _, cases in stratum), sum(map(sum, stratum))) for stratum in strata
    ]
    cells = range(table.shape[1])
    high_risk_mask = [
        sum(
            stratum[cell][1] - sum(stratum[cell]) * case_fraction
            for stratum, case_fraction in zip(strata, case_fractions, strict=True)
        )
        > 0
        for cell in cells
    ]
    if not any(high_risk_mask):
        return 0.0, 1.0, 1.0
    # A risk table is (a, b, c, d): high-risk cases and controls, then low-risk cases and controls.
    risk_tables = [
        [
            Fraction(sum(stratum[j][status] for j in cells if high_risk_mask[j] == is_high_risk))
            for is_high_risk, status in product((True, False), (1, 0))
        ]
        for stratum in strata
    ]
    risk_tables = [(a, b, c, d) for a, b, c, d in risk_tables if a + b and c + d]
    excess = variance = 0
    for a, b, c, d in risk_tables:
        n = a + b + c + d
        excess += a - (a + b) * (a + c) / n
        variance += (a + b) * (c + d) * (a + c) * (b + d) / (n * n * (n - (len(table) > 1)))
    if not sum(b * c for _, b, c, _ in risk_tables):
        pseudocount = Fraction(1, 2 * len(risk_tables))
        risk_tables = [[count + pseudocount for count in counts] for counts in risk_tables]
    odds_ratio = sum(a * d / (a + b + c + d) for a, b, c, d in risk_tables) / sum(
        b * c / (a + b + c + d) for a, b, c, d in risk_tables
    )
    relative_risk = sum(a * (c + d) / (a + b + c + d) for a, b, c, d in risk_tables) / sum(
        c * (a + b) / (a + b + c + d) for a, b, c, d in risk_tables
    )
    return float(excess**2 / variance), float(odds_ratio), float(relative_risk)


def enumerate_p_values(table):
    """Return each statistic's p-value over all assignments of a one-stratum table's cases."""
    cell_sizes, case_count = table[0].sum(1).tolist(), int(table[0, :, 1].sum())
    observed, exceedance_counts = np.array(compute_statistics(table)), np.zeros(3)
    for cases in product(*(range(size + 1) for size in cell_sizes)):
        if sum(cases) == case_count:
            permuted_table = np.array([[np.subtract(cell_sizes, cases), cases]]).transpose(0, 2, 1)
            exceedance_mask = np.array(compute_statistics(permuted_table)) >= observed * (1 - 1e-12)
            exceedance_counts += exceedance_mask * prod(map(comb, cell_sizes, cases))
    return exceedance_counts / comb(sum(cell_sizes), case_count)


def generate_permuted_tables(table, permutation_count, rng):
    """Return `permutation_count` copies of `table` with case status permuted within strata."""
    cell_sizes = table.sum(-1)
    cases_by_stratum = [
        rng.multivariate_hypergeometric(sizes, case_count, permutation_count)
        for sizes, case_count in zip(cell_sizes, table[..., 1].sum(1), strict=True)
    ]
    cases = np.stack(cases_by_stratum, 1)
    return np.stack([cell_sizes - cases, cases], -1).astype(np.int32)


def _fit_logistic_regression(design, controls, cases):
    """Return the fitted log odds, and the deviance up to an additive constant."""
    basis, singular_values, _ = np.linalg.svd(design, full_matrices=False)
    basis, sizes = basis[:, singular_values > 1e-9], controls + cases

    def compute_loss(beta):
        return -2 * (cases @ log_expit(basis @ beta) + controls @ log_expit(-basis @ beta))

    def compute_gradient(beta):
        return 2 * basis.T @ (sizes * expit(basis @ beta) - cases)

    def compute_hessian(beta):
        return 2 * (basis.T * sizes * expit(basis @ beta) * expit(-basis @ beta)) @ basis

    solution = minimize(
        compute_loss,
        np.zeros(basis.shape[1]),
        jac=compute_gradient,
        hess=compute_hessian,
        method="trust-exact",
        tol=1e-9,
    )
    return basis @ solution.x, solution.fun


def compute_interaction_p_values(table):
    """Return `p_interaction` and `p_gain`, from logistic regressions on indicator variables."""
    table = table[table.sum(1).all(1)]
    order = round(np.log(table.shape[1]) / np.log(3))
    stratum_indices, cell_indices = np.nonzero(table.sum(-1))
    controls, cases = table[stratum_indices, cell_indices].T
    genotypes = np.array(np.unravel_index(cell_indices, [3] * order))

    def build_indicators(variants):
        categories = np.ravel_multi_index(genotypes[list(variants)], [3] * len(variants))
        return np.eye(3**order)[categories]

    intercepts = np.eye(len(table))[stratum_indices]
    full_log_odds, full_deviance = _fit_logistic_regression(
        np.hstack([build_indicators(range(order)), intercepts]), controls, cases
    )
    margins = [build_indicators(variants) for variants in combinations(range(order), order - 1)]
    p_values = []
    for design in [np.hstack(margins), *margins]:
        df = len(set(cell_indices)) - np.linalg.matrix_rank(design)
        log_odds, deviance = _fit_logistic_regression(
            np.hstack([design, intercepts]), controls, cases
        )
        # With the added 1e-10, a cell where both models fit a risk of 0 or 1 contributes 0.
        variances = expit(log_odds) * expit(-log_odds) + 1e-10
        differences = np.where(
            log_odds < 0,
            expit(full_log_odds) - expit(log_odds),
            expit(-log_odds) - expit(-full_log_odds),
        )
        pearson = ((controls + cases) * differences**2 / variances).sum()
        p_values.append(chi_square.sf(min(deviance - full_deviance, pearson), df) if df else 1.0)
    return p_values[0], max(p_values[1:])


def compute_q_values(p_values):
    """Return the Benjamini-Hochberg q-values of `p_values`."""
    adjusted = np.array([p * len(p_values) / (p_values <= p).sum() for p in p_values])
    return np.array([min(1, *adjusted[p_values >= p]) for p in p_values])


def compute_auc(scores, case_status, strata):
    """Return the AUC of `scores` over all case-control pairs within a stratum."""
    pair_mask = (case_status[:, None] > case_status) & (strata[:, None] == strata)
    return (np.sign(scores[:, None] - scores)[pair_mask].mean() + 1) / 2


def compute_balanced_accuracy(genotypes, case_status, training_mask, evaluation_mask):
    """Return the balanced accuracy on `evaluation_mask` of the MDR fit on `training_mask`."""
    table = build_contingency_table(genotypes, case_status, sample_mask=training_mask)[0]
    control_count, case_count = np.bincount(case_status)
    correct_counts = [Fraction(0), Fraction(0)]
    for sample in np.flatnonzero(evaluation_mask):
        status = case_status[sample]
        if (genotypes[:, sample] < 0).any():
            correct_counts[status] += Fraction(1, 2)
        else:
            cell = np.ravel_multi_index(genotypes[:, sample], [3] * len(genotypes))
            controls, cases = table[cell]
            correct_counts[status] += int(cases * control_count >= controls * case_count) == status
    class_counts = np.bincount(case_status[evaluation_mask], minlength=2).tolist()
    return sum(correct_counts[status] / class_counts[status] for status in (0, 1)) / 2


def run_mdr(genotypes, case_status, held_out_masks, order):
    """Return the best combination, its consistency, and the folds' mean testing accuracy."""

    def compute_accuracy(combination, training_mask, evaluation_mask):
        return compute_balanced_accuracy(
            genotypes[list(combination)], case_status, training_mask, evaluation_mask
        )

    def select_best_combination(training_mask):
        return max(
            combinations(range(len(genotypes)), order),
            key=lambda combination: compute_accuracy(combination, training_mask, training_mask),
        )

    best_by_fold = [select_best_combination(~mask) for mask in held_out_masks]
    accuracy_sums = dict.fromkeys(sorted(best_by_fold), 0)
    for combination, mask in zip(best_by_fold, held_out_masks, strict=True):
        accuracy_sums[combination] += compute_accuracy(combination, ~mask, mask)
    consistency = Counter(best_by_fold)
    best_combination = max(accuracy_sums, key=lambda key: (consistency[key], accuracy_sums[key]))
    mean_accuracy = float(sum(accuracy_sums.values()) / len(best_by_fold))
    return best_combination, consistency[best_combination], mean_accuracy


def compute_weighted_risk_score(genotypes, case_status, sample_mask, prevalence):
    """Return the WRSMDR score of the rows of `genotypes` on the samples in `sample_mask`."""
    table = build_contingency_table(genotypes, case_status, sample_mask=sample_mask)[0]
    score = 0.0
    for controls, cases in table:
        weight = (controls + cases) / table.sum()
        if weight >= 0.01:
            pseudocount = 0.5 * (controls * cases == 0)
            counts = np.array([controls + pseudocount, cases + pseudocount])
            control_frequency, case_frequency = counts / table.sum(0)
            frequency = prevalence * case_frequency + (1 - prevalence) * control_frequency
            risk_ratio = case_frequency / frequency
            score += weight * max(risk_ratio, 1 / risk_ratio)
    return score


def run_wrsmdr(genotypes, case_status, subsample_masks, order, prevalence):
    """Return the best combination, its consistency, and its mean score over the subsamples."""
    scores = {
        combination: [
            compute_weighted_risk_score(genotypes[list(combination)], case_status, mask, prevalence)
            for mask in subsample_masks
        ]
        for combination in combinations(range(len(genotypes)), order)
    }
    consistency = Counter(
        max(scores, key=lambda key, i=i: scores[key][i]) for i in range(len(subsample_masks))
    )
    best_combination = max(
        sorted(consistency), key=lambda key: (consistency[key], np.mean(scores[key]))
    )
    return best_combination, consistency[best_combination], np.mean(scores[best_combination])
