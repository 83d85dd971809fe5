//! Centres for columns whose mean is set by outliers, such as a code of 9999999 for a missing value.
//!
//! Subtracting such a mean would round away the digits of all other rows. Multiplying by a scale loses no digits, so
//! the scale stays the root mean square, which bounds every standardised entry by √rows.

use crate::base::prelude::*;

/// The rows from which a median is estimated.
const SAMPLE_SIZE: usize = 15;

/// The mean is rejected if it is this many typical deviations from the median, where centring would lose 5 bits.
const MAX_MEAN_OFFSET: f64 = 32.0;

/// A column whose mean is set by outliers.
#[derive(Debug, PartialEq)]
pub(super) struct RobustCentre {
    pub column: usize,
    pub median: f64,
    /// The mean absolute deviation from `median` of the entries that are neither outliers nor equal to it.
    pub inlier_deviation: f64,
}

struct Candidate {
    column: usize,
    median: f64,
    /// The largest deviation from `median` that is not an outlier.
    inlier_limit: f64,
    inlier_count: usize,
    inlier_deviation_sum: f64,
    outlier_count: usize,
}

/// Returns those of the `columns`, each given with its mean, in which at least half of the nonzero deviations from
/// the median are below 1/[`MAX_MEAN_OFFSET`] of the mean's. Zero deviations do not count, since an indicator
/// loses nothing to centring. `get_entry` takes a row and a column.
pub(super) fn find_robust_centres(
    rows: impl Iterator<Item = usize> + Clone,
    columns: impl Iterator<Item = (usize, f64)>,
    get_entry: impl Fn(usize, usize) -> f64,
) -> Vec<RobustCentre> {
    let stride = rows.clone().count().div_ceil(SAMPLE_SIZE).max(1);
    let sampled_rows = Vec::from_iter(rows.clone().step_by(stride));
    let mut sample = vec![0.0; sampled_rows.len()];
    let mut candidates = Vec::new();
    for (column, mean) in columns {
        for (entry, &row) in sample.iter_mut().zip(&sampled_rows) {
            *entry = get_entry(row, column);
        }
        let median = *sample.select_nth_unstable_by(sampled_rows.len() / 2, f64::total_cmp).1;
        let inlier_limit = (mean - median).abs() / MAX_MEAN_OFFSET;
        let inliers = sample.iter().filter(|&&entry| (entry - median).abs() < inlier_limit);
        if 2 * inliers.count() >= sample.len() {
            candidates.push(Candidate {
                column,
                median,
                inlier_limit,
                inlier_count: 0,
                inlier_deviation_sum: 0.0,
                outlier_count: 0,
            });
        }
    }
    if candidates.is_empty() {
        return Vec::new();
    }
    for row in rows {
        for candidate in &mut candidates {
            let deviation = (get_entry(row, candidate.column) - candidate.median).abs();
            let is_outlier = deviation >= candidate.inlier_limit;
            candidate.outlier_count += usize::from(is_outlier);
            if !is_outlier & (deviation > 0.0) {
                candidate.inlier_count += 1;
                candidate.inlier_deviation_sum += deviation;
            }
        }
    }
    candidates.retain(|candidate| candidate.inlier_count >= candidate.outlier_count.max(1));
    let to_centre = |candidate: Candidate| RobustCentre {
        column: candidate.column,
        median: candidate.median,
        inlier_deviation: candidate.inlier_deviation_sum / candidate.inlier_count as f64,
    };
    candidates.into_iter().map(to_centre).collect()
}

#[test]
fn find_robust_centres_reports_only_the_column_with_an_outlier() {
    let columns = [
        [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 9.0],
        [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1e9],
        [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 1e9],
    ];
    let means = columns.iter().map(|column| column.iter().sum::<f64>() / 7.0).enumerate();
    let centres = find_robust_centres(0..7, means, |row, column| columns[column][row]);
    assert_eq!(centres, [RobustCentre { column: 2, median: 4.0, inlier_deviation: 1.8 }]);
}
